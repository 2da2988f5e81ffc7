from hypothesis import strategies as st
from jsonschema import Draft202012Validator, validators
from referencing import Registry

from toolbudget.lint.run import lint_tools
from toolbudget.lint.settings import Settings
from toolbudget.tool import Tool

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.sampled_from([1.5, "", "a", "string", "#", "#/$defs/a"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "title"]), inner, max_size=3)
    ),
    max_leaves=6,
)


def obj(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def make(schema=None, name="do_it", description="Do the thing.", **fields):
    return Tool(name, description, obj() if schema is None else schema, **fields)


def accepts(schema, instance):
    draft = validators.validator_for(schema, default=Draft202012Validator)
    return draft(schema, registry=Registry()).is_valid(instance)


def places(tools, rule, field="path", severity=None, **settings):
    """One field of every place that a rule reports."""
    findings = lint_tools(tools, Settings(**settings)).findings
    chosen = (one for one in findings if one.rule == rule and severity in (None, one.severity))
    return [getattr(place, field) for finding in chosen for place in finding.places]
