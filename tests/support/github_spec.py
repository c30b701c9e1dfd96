"""GitHub's OpenAPI description, as a router and as the judge of the stand-in's requests and replies."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft4Validator, ValidationError, validators

DESCRIPTION = Path(__file__).parents[2] / ".tools/node/node_modules/@octokit/openapi/generated/api.github.com.json"
# Any route can answer these, though the description lists them only here and there.
GENERAL_STATUSES = (401, 403, 404, 429)
BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


class Violation(Exception):
    pass


@cache
def description():
    return json.loads(DESCRIPTION.read_bytes())


def resolve(node):
    while "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        node = description()["components"][section][name]
    return node


def _unless_null(keyword):
    """OpenAPI's `nullable`, which JSON Schema does not have."""

    def check(validator, value, instance, schema):
        if not (instance is None and schema.get("nullable")):
            yield from Draft4Validator.VALIDATORS[keyword](validator, value, instance, schema)

    return check


def _reference(validator, reference, instance, schema):
    if problem := _problem(reference, json.dumps(instance)):
        yield ValidationError(problem)


KEYWORDS = {keyword: _unless_null(keyword) for keyword in ("type", "enum", "allOf", "anyOf", "oneOf")}
Validator = validators.extend(Draft4Validator, {**KEYWORDS, "$ref": _reference})


@cache  # the same users and repositories are in every entry of a list
def _problem(reference, text):
    return _first_problem(resolve({"$ref": reference}), json.loads(text))


def _first_problem(schema, instance):
    error = next(Validator(schema).iter_errors(instance), None)
    return error and f"{error.json_path}: {error.message[:300]}"


def complete(schema, given):
    """`given`, with blanks for the required fields that it lacks. An undescribed field is a violation."""
    if "$ref" in schema:
        return _complete_named(schema["$ref"], json.dumps(given))
    if isinstance(given, list):
        return [complete(schema["items"], entry) for entry in given]
    if not isinstance(given, dict):
        return given
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        for choice in choices:
            try:
                if not _first_problem(choice, candidate := complete(choice, given)):
                    return candidate
            except Violation:
                continue
        raise Violation(f"no alternative fits {given}")
    parts = [schema, *map(resolve, schema.get("allOf", []))]
    properties = {name: field for part in parts for name, field in part.get("properties", {}).items()}
    if unknown := given.keys() - properties.keys():
        raise Violation(f"{schema.get('title')} has no field {unknown}")
    required = [name for part in parts for name in part.get("required", [])]
    # The description requires a few fields that it does not define.
    blanks = {name: _blank(properties[name]) if name in properties else None for name in {*required} - {*given}}
    return blanks | {name: complete(properties[name], value) for name, value in given.items()}


@cache
def _complete_named(reference, text):
    return complete(resolve({"$ref": reference}), json.loads(text))


def _blank(field):
    schema = resolve(field)
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    return BLANKS[schema["type"]] if schema.get("type") in BLANKS else complete(field, {})


class Operation:
    def __init__(self, method, template):
        self.name = f"{method} {template}"
        self._described = description()["paths"][template][method.lower()]
        self._parameters = {p["name"]: p for p in map(resolve, self._described.get("parameters", []))}
        self.open_to_apps = self._described["x-github"]["enabledForGitHubApps"]

    def check_request(self, path_values, query, body):
        for name, text in {**path_values, **query}.items():
            if name not in self._parameters:
                raise Violation(f"{self.name} has no parameter {name}")
            schema = resolve(self._parameters[name]["schema"])
            self._check(schema, int(text) if schema.get("type") == "integer" and text.isdigit() else text)
        described = self._described.get("requestBody")
        if body is None and not (described and described.get("required")):
            return
        if not described:
            raise Violation(f"{self.name} takes no body")
        schema = described["content"]["application/json"]["schema"]
        self._check(schema, body)
        complete(schema, body)

    def reply(self, status, given):
        """The whole reply for the fields given."""
        described = self._described["responses"].get(str(status))
        if not described and status not in GENERAL_STATUSES:
            raise Violation(f"{self.name} never answers {status}")
        schema = resolve(described or {}).get("content", {}).get("application/json", {}).get("schema")
        if not schema:
            return given
        whole = complete(schema, given)
        self._check(schema, whole)
        return whole

    def _check(self, schema, instance):
        if problem := _first_problem(schema, instance):
            raise Violation(f"{self.name}: {problem}")


operation = cache(Operation)


def match(template, path):
    found = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path)
    return found and found.groupdict()
