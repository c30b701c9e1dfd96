"""The forms of the names that settings, records and job files share."""

ID_FORM = r"[a-z0-9][a-z0-9-]*"
LOGIN_FORM = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,37}[A-Za-z0-9])?"
REPO_FORM = r"[\w.-]+/[\w.-]+"
