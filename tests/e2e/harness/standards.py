"""Checks of documents against OCSF's own schema, and against the shipped ECS index template."""

import functools
import ipaddress
import json
from typing import Any

import jsonschema
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from harness.events import Event
from harness.paths import ROOT

TEMPLATE = ROOT / "deploy/opensearch/index-template.json"


@functools.cache
def _ocsf() -> Any:
    return get_ocsf_schema(version="1.8.0")


@functools.cache
def _ocsf_class(uid: int, profiles: tuple[str, ...]) -> tuple[Any, Any]:
    schemas = OcsfJsonSchemaEmbedded(_ocsf())
    name = schemas.lookup_class_name_from_uid(class_uid=uid)
    schema = schemas.get_class_schema(class_name=name, profiles=list(profiles))
    return _ocsf()["classes"][name], jsonschema.Draft202012Validator(schema)


def check_ocsf(document: Event) -> None:
    described, validator = _ocsf_class(
        document["class_uid"], tuple(document["metadata"]["profiles"])
    )
    validator.validate(document)
    activity = document["activity_id"]
    caption = described["attributes"]["activity_id"]["enum"][str(activity)]["caption"]
    assert document["class_name"] == described["caption"]
    assert document["type_uid"] == document["class_uid"] * 100 + activity
    assert activity == 99 or document["activity_name"] == caption


def _check_against(mapping: dict[str, Any], value: Any, path: str) -> None:
    kind = mapping.get("type", "object")
    if isinstance(value, list):
        for item in value:
            _check_against(mapping, item, path)
    elif "properties" in mapping:
        for name, member in value.items():
            assert name in mapping["properties"], f"{path}{name} is not in the template"
            _check_against(mapping["properties"][name], member, f"{path}{name}.")
    elif kind == "ip":
        ipaddress.ip_address(value)
    else:
        wanted = {"long": int, "boolean": bool, "object": dict, "flat_object": dict}.get(kind, str)
        assert type(value) is wanted, f"{path} is {value!r}, which is no {kind}"


@functools.cache
def _ecs_mappings() -> Any:
    return json.loads(TEMPLATE.read_text())["template"]["mappings"]


def check_ecs(document: Event) -> None:
    _check_against(_ecs_mappings(), document, "")
