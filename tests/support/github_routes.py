"""The GitHub stand-in's REST routes. Each gives the fields that matter; the description supplies the rest."""

import re
from dataclasses import dataclass
from fnmatch import fnmatch
from zlib import crc32

from swarmd.runtime.clock import stamp
from tests.support.github_state import Protection, Rejection, Repository

ROUTES = []
REPO = "/repos/{owner}/{repo}"


@dataclass
class Call:
    hub: object
    user: str
    repo: Repository | None
    values: dict  # from the path and the query
    body: dict

    @property
    def item(self):
        item = self.repo.items.get(int(self.values.get("issue_number") or self.values["pull_number"]))
        if not item or ("pull_number" in self.values and not item.source):
            raise Rejection(404, "Not Found")
        return item

    def needs_write(self, unless_author=None):
        if not self.repo.can_write(self.user) and self.user != unless_author:
            raise Rejection(403, "Resource not accessible by personal access token")


def route(method, template, status=200, paged=False):
    """`paged` is True for a list, or the name of the field that holds one."""

    def register(handler):
        ROUTES.append((method, template, status, paged, handler))
        return handler

    return register


def user_json(hub, login):
    return {"login": login, "id": crc32(login.encode()), "html_url": f"{hub.url}/{login}"}


def repo_json(repo):
    fields = {"full_name": repo.name, "default_branch": repo.default_branch, "private": repo.private}
    fields["pushed_at"] = stamp(repo.pushed_at)  # so any push changes every entry of a list
    return fields | {"owner": user_json(repo.hub, repo.owner), "fork": bool(repo.parent)}


def item_json(repo, item):
    return {
        "id": item.number,
        "node_id": f"{repo.name}#{item.number}",
        "number": item.number,
        "title": item.title,
        "body": item.body or None,
        "user": user_json(repo.hub, item.author),
        "html_url": f"{repo.hub.url}/{repo.name}/{'pull' if item.source else 'issues'}/{item.number}",
        "state": "closed" if item.closed_at else "open",
        "locked": item.locked,
        "labels": [{"name": name} for name in item.labels],
        "assignees": [user_json(repo.hub, login) for login in item.assignees],
        "created_at": stamp(item.created_at),
        "updated_at": stamp(item.updated_at),
        "closed_at": item.closed_at and stamp(item.closed_at),
    }


def issue_json(repo, item):
    return item_json(repo, item) | ({"pull_request": {}} if item.source else {})


def listed_pull_json(repo, pull):
    armed = pull.auto_merge_by and {
        "enabled_by": user_json(repo.hub, pull.auto_merge_by),
        "merge_method": "squash",
    }
    return item_json(repo, pull) | {
        "head": {"ref": pull.head, "sha": pull.sha, "repo": repo_json(pull.source)},
        "base": {"ref": pull.base, "sha": repo.branches[pull.base], "repo": repo_json(repo)},
        "draft": pull.draft,
        "merged_at": pull.merge_commit and stamp(pull.closed_at),
        "merge_commit_sha": pull.merge_commit,
        "auto_merge": armed,
        "requested_reviewers": [user_json(repo.hub, login) for login in pull.requested_reviewers],
    }


def pull_json(repo, pull):
    # The first look after a change only starts the computation.
    commits = repo.branches[pull.base], pull.sha
    state = repo.merge_state(pull) if pull.examined == commits and not pull.closed_at else "unknown"
    pull.examined = commits
    return listed_pull_json(repo, pull) | {
        "merged": bool(pull.merge_commit),
        "mergeable": None if state == "unknown" else state != "dirty",
        "mergeable_state": state,
        "maintainer_can_modify": pull.maintainer_can_modify,
    }


def ordered(call, entries, direction):
    key = call.values.get("sort", "created") + "_at"
    entries = [entry for entry in entries if entry["updated_at"] >= call.values.get("since", "")]
    descending = call.values.get("direction", direction) == "desc"
    return sorted(entries, key=lambda entry: (entry[key], entry["id"]), reverse=descending)


def in_state(call):
    wanted = call.values.get("state", "open")
    return [i for i in call.repo.items.values() if wanted in ("all", "closed" if i.closed_at else "open")]


@route("GET", "/user")
@route("GET", "/users/{username}")
def get_user(call):
    return user_json(call.hub, call.values.get("username", call.user)) | {"user_view_type": "private"}


@route("GET", "/app")
def get_app(call):
    return {"id": call.hub.APP_ID, "slug": call.hub.APP, "owner": user_json(call.hub, "owner")}


@route("POST", "/app/installations/{installation_id}/access_tokens", 201)
def create_installation_token(call):
    if int(call.values["installation_id"]) != call.hub.INSTALLATION_ID:
        raise Rejection(404, "Not Found")
    expires_at = call.hub.now() + 3600
    token = call.hub.issue_token(f"{call.hub.APP}[bot]", expires_at)
    return {"token": token, "expires_at": stamp(expires_at), "permissions": {"contents": "write"}}


@route("GET", REPO)
def get_repository(call):
    repo, is_app = call.repo, call.user.endswith("[bot]")
    rights = {"admin": repo.permission(call.user) == "admin", "push": repo.can_write(call.user), "pull": True}
    fields = repo_json(repo) | {"permissions": {name: has and not is_app for name, has in rights.items()}}
    switches = {"squash": "allow_squash_merge", "merge": "allow_merge_commit", "rebase": "allow_rebase_merge"}
    fields |= {switch: method in repo.methods for method, switch in switches.items()}
    return fields | ({"parent": repo_json(repo.parent)} if repo.parent else {})


@route("POST", REPO + "/forks", 202)
def create_fork(call):
    name = f"{call.user}/{call.values['repo']}"
    return repo_json(Repository(call.hub, name, call.repo.default_branch, call.repo.private, call.repo))


@route("POST", REPO + "/merge-upstream")
def sync_fork(call):
    call.needs_write()
    fork, branch = call.repo, call.body["branch"]
    if fork.git("fetch", "--quiet", fork.parent.path, f"{branch}:{branch}", check=False) is None:
        raise Rejection(409, "There are merge conflicts")
    fork.pushed(call.user)
    return {"merge_type": "fast-forward"}


@route("GET", REPO + "/activity")
def list_activity(call):
    pushes = [{"ref": f"refs/heads/{name}", "after": sha, "timestamp": stamp(at)} for name, sha, at in call.repo.pushes]
    return [push for push in reversed(pushes) if push["ref"] == call.values["ref"]][: int(call.values["per_page"])]


@route("GET", REPO + "/collaborators/{username}/permission")
def get_permission(call):
    call.needs_write()
    if call.values["username"] not in call.hub.users():
        raise Rejection(404, f"{call.values['username']} is not a user")
    return {"permission": call.repo.permission(call.values["username"])}


@route("GET", REPO + "/branches/{branch}")
def get_branch(call):
    if call.values["branch"] not in call.repo.branches:
        raise Rejection(404, "Branch not found")
    protection = call.repo.protections.get(call.values["branch"], Protection())
    contexts = [] if protection.ruleset else list(protection.checks)
    checks = {"enforcement_level": "everyone" if contexts else "off", "contexts": contexts}
    return {"name": call.values["branch"], "protection": {"required_status_checks": checks}}


@route("GET", REPO + "/rules/branches/{branch}", paged=True)
def list_rules(call):
    matching = (rules for pattern, rules in call.repo.protections.items() if fnmatch(call.values["branch"], pattern))
    protection = next(matching, Protection())
    checks = {"required_status_checks": [{"context": name} for name in protection.checks]}
    checks["strict_required_status_checks_policy"] = protection.strict
    rules = [
        {"type": "required_status_checks", "parameters": checks},
        {"type": "pull_request", "parameters": {"required_approving_review_count": protection.approvals}},
    ]
    return [*(rules if protection.ruleset else []), *protection.more_rules]


@route("GET", REPO + "/pulls", paged=True)
def list_pulls(call):
    pulls = [
        listed_pull_json(call.repo, pull)
        for pull in in_state(call)
        if pull.source
        and call.values.get("base") in (None, pull.base)
        and call.values.get("head") in (None, f"{pull.source.owner}:{pull.head}")
    ]
    return ordered(call, pulls, "desc")


@route("POST", REPO + "/pulls", 201)
def create_pull(call):
    repo, base = call.repo, call.body["base"]
    owner, _, head = call.body["head"].rpartition(":")
    source = call.hub.repositories.get(f"{owner or repo.owner}/{call.values['repo']}")
    if not source or head not in source.branches or base not in repo.branches:
        raise Rejection(422, "Invalid head or base")
    if any((pull.source, pull.head, pull.base) == (source, head, base) for pull in repo.open_pulls()):
        raise Rejection(422, f"A pull request already exists for {source.owner}:{head}.")
    if repo.contains(repo.branches[base], source.branches[head]):
        raise Rejection(422, f"No commits between {base} and {head}")
    if source is not repo and source.owner != call.user and call.body.get("maintainer_can_modify", True):
        raise Rejection(422, "fork_collab Fork collab can't be granted by someone without permission")
    pull = repo.add_item(call.body["title"], call.body.get("body"), call.user, source=source, head=head, base=base)
    pull.draft = call.body.get("draft", False)
    pull.maintainer_can_modify = source is not repo and call.body.get("maintainer_can_modify", True)
    repo.follow_head(pull)
    return pull_json(repo, pull)


@route("GET", REPO + "/pulls/{pull_number}")
def get_pull(call):
    return pull_json(call.repo, call.item)


@route("PATCH", REPO + "/pulls/{pull_number}")
def update_pull(call):
    update_issue(call)
    call.item.base = call.body.get("base", call.item.base)
    call.item.maintainer_can_modify = call.body.get("maintainer_can_modify", call.item.maintainer_can_modify)
    return pull_json(call.repo, call.item)


@route("PUT", REPO + "/pulls/{pull_number}/merge")
def merge_pull(call):
    call.needs_write()
    pull = call.item
    if call.body.get("sha", pull.sha) != pull.sha:
        raise Rejection(409, "Head branch was modified. Review and try the merge again.")
    # An administrator is not held to the branch's rules.
    is_admin = call.repo.permission(call.user) == "admin"
    if pull.closed_at or call.repo.merge_state(pull) not in ("clean", *(("blocked", "behind") if is_admin else ())):
        raise Rejection(405, "Pull Request is not mergeable")
    if call.repo.protections.get(pull.base, Protection()).queue and not is_admin:
        raise Rejection(405, "Changes must be made through the merge queue.")
    if (method := call.body["merge_method"]) not in call.repo.methods:
        raise Rejection(405, f"{method.capitalize()} merges are not allowed on this repository.")
    call.repo.merge(pull, method, call.body.get("commit_message", ""))
    return {"sha": pull.merge_commit, "merged": True}


@route("GET", REPO + "/pulls/{pull_number}/reviews", paged=True)
def list_reviews(call):
    return call.item.reviews


@route("POST", REPO + "/pulls/{pull_number}/reviews")
def create_review(call):
    states = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}
    pull, review_id, now = call.item, call.hub.next_id(), stamp(call.hub.now())
    sha, user = call.body.get("commit_id", pull.sha), user_json(call.hub, call.user)
    for comment in call.body.get("comments", []):
        diff = call.repo.git("diff", f"{call.repo.branches[pull.base]}...{sha}", "--", comment["path"])
        hunks = re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", diff)
        if not any(int(start) <= comment["line"] < int(start) + int(count or 1) for start, count in hunks):
            raise Rejection(422, "Line could not be resolved")
    for comment in call.body.get("comments", []):
        fields = {"id": call.hub.next_id(), "user": user, "original_commit_id": sha, "created_at": now}
        pull.line_comments.append(fields | comment)
    review = {"id": review_id, "node_id": f"{call.repo.name}#review{review_id}", "user": user, "commit_id": sha}
    pull.reviews.append(
        review | {"state": states[call.body["event"]], "body": call.body.get("body", ""), "submitted_at": now}
    )
    call.repo.touch(pull)
    return pull.reviews[-1]


@route("GET", REPO + "/pulls/{pull_number}/reviews/{review_id}")
def get_review(call):
    return next(review for review in call.item.reviews if review["id"] == int(call.values["review_id"]))


@route("POST", REPO + "/issues/comments/{comment_id}/reactions", 201)
@route("POST", REPO + "/pulls/comments/{comment_id}/reactions", 201)
def create_reaction(call):
    call.repo.reactions.append(int(call.values["comment_id"]))
    return {"content": call.body["content"]}


@route("GET", REPO + "/pulls/{pull_number}/comments", paged=True)
def list_line_comments(call):
    return call.item.line_comments


@route("POST", REPO + "/pulls/{pull_number}/requested_reviewers", 201)
def request_reviewers(call):
    call.item.requested_reviewers += call.body["reviewers"]
    return listed_pull_json(call.repo, call.item)


@route("POST", REPO + "/statuses/{sha}", 201)
def create_status(call):
    call.needs_write()
    status = {"id": call.hub.next_id(), **call.body}
    call.repo.statuses.setdefault(call.values["sha"], {})[call.body["context"]] = status
    return status


@route("GET", REPO + "/commits/{ref}/status", paged="statuses")
def list_statuses(call):
    return list(call.repo.statuses.get(call.values["ref"], {}).values())


@route("GET", REPO + "/commits/{ref}/check-runs", paged="check_runs")
def list_check_runs(call):
    return [run for run in reversed(call.repo.check_runs) if run["head_sha"] == call.values["ref"]]


@route("GET", REPO + "/actions/runs", paged="workflow_runs")
def list_workflow_runs(call):
    filters = {name: call.values[name] for name in ("status", "head_sha") if name in call.values}
    return [run for run in reversed(call.repo.workflow_runs) if filters.items() <= run.items()]


@route("POST", REPO + "/actions/runs/{run_id}/rerun-failed-jobs", 201)
def rerun_failed_jobs(call):
    call.needs_write()
    run = next(run for run in call.repo.workflow_runs if run["id"] == int(call.values["run_id"]))
    if run["status"] != "completed":
        raise Rejection(403, "This workflow is already running")
    run.update(status="queued", conclusion=None, run_attempt=run["run_attempt"] + 1)
    for job in call.repo.check_runs:
        if job["check_suite"]["id"] == run["check_suite_id"] and job["conclusion"] not in ("success", "skipped"):
            job.update(id=call.hub.next_id(), status="queued", conclusion=None)
    return {}


@route("GET", REPO + "/actions/jobs/{job_id}/logs", 302)
def get_job_log(call):
    if int(call.values["job_id"]) not in call.repo.logs:
        raise Rejection(404, "Not Found")
    return f"{call.hub.log_store.url}/{call.repo.name}/{call.values['job_id']}?signature=made-up"


# Ahead of the routes for one issue, whose number "comments" would otherwise be.
@route("GET", REPO + "/issues/comments", paged=True)
def list_all_comments(call):
    return ordered(call, call.repo.comments.values(), "asc")


@route("PATCH", REPO + "/issues/comments/{comment_id}")
def update_comment(call):
    comment = find_comment(call)
    comment.update(body=call.body["body"], updated_at=stamp(call.hub.now()))
    return comment


@route("DELETE", REPO + "/issues/comments/{comment_id}", 204)
def delete_comment(call):
    del call.repo.comments[find_comment(call)["id"]]


def find_comment(call):
    if not (comment := call.repo.comments.get(int(call.values["comment_id"]))):
        raise Rejection(404, "Not Found")
    call.needs_write(unless_author=comment["user"]["login"])
    return comment


@route("POST", REPO + "/issues", 201)
def create_issue(call):
    return issue_json(call.repo, call.repo.add_item(call.body["title"], call.body.get("body"), call.user))


@route("GET", REPO + "/issues/{issue_number}")
def get_issue(call):
    return issue_json(call.repo, call.item)


@route("PATCH", REPO + "/issues/{issue_number}")
def update_issue(call):
    item = call.item
    call.needs_write(unless_author=item.author)
    vars(item).update({name: call.body[name] for name in ("title", "body", "assignees") if name in call.body})
    if call.body.get("state") == "closed":
        call.repo.close(item)
    elif call.body.get("state") == "open":
        item.closed_at = None
    call.repo.touch(item)
    return issue_json(call.repo, item)


@route("PUT", REPO + "/issues/{issue_number}/lock", 204)
def lock_issue(call):
    call.needs_write()
    call.item.locked = True


@route("GET", REPO + "/issues/{issue_number}/comments", paged=True)
def list_comments(call):
    ending = f"/{call.item.number}"
    return [comment for comment in call.repo.comments.values() if comment["issue_url"].endswith(ending)]


@route("POST", REPO + "/issues/{issue_number}/comments", 201)
def create_comment(call):
    if call.item.locked and not call.repo.can_write(call.user):
        raise Rejection(403, "Unable to create comment because issue is locked.")
    if len(call.body["body"]) > 65536:
        raise Rejection(422, "Body is too long (maximum is 65536 characters)")
    comment_id, now = call.hub.next_id(), stamp(call.hub.now())
    call.repo.touch(call.item)
    call.repo.comments[comment_id] = {
        "id": comment_id,
        "body": call.body["body"],
        "user": user_json(call.hub, call.user),
        "issue_url": f"{call.hub.url}/api/v3/repos/{call.repo.name}/issues/{call.item.number}",
        "html_url": f"{item_json(call.repo, call.item)['html_url']}#issuecomment-{comment_id}",
        "created_at": now,
        "updated_at": now,
    }
    return call.repo.comments[comment_id]


@route("POST", REPO + "/issues/{issue_number}/labels")
def add_labels(call):
    call.needs_write()
    call.item.labels = sorted({*call.item.labels, *call.body["labels"]})
    call.repo.touch(call.item)
    return item_json(call.repo, call.item)["labels"]


@route("DELETE", REPO + "/issues/{issue_number}/labels/{name}")
def remove_label(call):
    call.needs_write()
    if call.values["name"] not in call.item.labels:
        raise Rejection(404, "Label does not exist")
    call.item.labels.remove(call.values["name"])
    call.repo.touch(call.item)
    return item_json(call.repo, call.item)["labels"]
