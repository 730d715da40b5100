"""The keys of a study file. The readers check against these records, and the JSON Schema is made from them."""

from dataclasses import dataclass
from typing import Any

FORMAT_VERSION = 1

Schema = dict[str, Any]


@dataclass(frozen=True)
class Record:
    keys: dict[str, Schema]
    required: tuple[str, ...] = ()

    @property
    def schema(self) -> Schema:
        return {"type": "object", "properties": self.keys, "required": [*self.required], "additionalProperties": False}


def _about(description: str, *forms: Schema) -> Schema:
    return {"description": description, **(forms[0] if len(forms) == 1 else {"anyOf": [*forms]})}


def _list(entry: Schema) -> Schema:
    return {"type": "array", "items": entry}


def _named(entry: Schema) -> Schema:
    return {"type": "object", "additionalProperties": entry}


# Other YAML readers turn the names `1`, `on` and `null` into other types, and leave `1e-6` as text.
NAME: Schema = {"type": ["string", "number", "boolean", "null"]}
NUMBER: Schema = {"type": ["number", "string"]}
TEXT: Schema = {"type": "string"}
STATES = (NAME, _list(NAME))
WHEN = _about("The condition under which this applies.", TEXT)
SET = _about("Parameter values that replace the model's.", _named(NUMBER))

GRID = Record({"from": NUMBER, "to": NUMBER, "points": NUMBER}, ("from", "to", "points"))
TIMES = (NUMBER, _list(NUMBER), GRID.schema)

ERLANG = Record({"phases": NUMBER, "rate": NUMBER, "mean": NUMBER}, ("phases",))
WEIBULL = Record({"shape": NUMBER, "scale": NUMBER, "mean": NUMBER, "phases": NUMBER}, ("shape",))
LOGNORMAL = Record({"sigma": NUMBER, "median": NUMBER, "mean": NUMBER, "phases": NUMBER}, ("sigma",))
RATE_RULE = Record(
    {
        "from": NAME,
        "to": NAME,
        "rate": _about("An expression, or inf for an instant move.", NUMBER),
        "erlang": _about("A duration of several exponential phases, in place of a rate.", ERLANG.schema),
        "weibull": _about("A Weibull duration, in place of a rate.", WEIBULL.schema),
        "lognormal": _about("A log-normal duration, in place of a rate.", LOGNORMAL.schema),
        "matrix": _about("A whole intensity matrix, rows as sources.", _list(_list(NUMBER))),
        "when": WHEN,
    }
)
TABLE_RULE = Record({"when": WHEN, "is": _about("A state, or states to probabilities.", NAME, _named(NUMBER))}, ("is",))
NODE = Record(
    {
        "states": _list(NAME),
        "parents": _about("Parents besides the nodes that the rules mention.", _list(NAME)),
        "rates": _about("The rules of a delayed node.", _list(RATE_RULE.schema)),
        "initial": _about("How a delayed node starts.", NAME, _named(NUMBER), _list(TABLE_RULE.schema)),
        "table": _about("The rules of an immediate node; the first that applies wins.", _list(TABLE_RULE.schema)),
        "and": _about("A gate that is down when all these nodes or conditions are.", _list(NAME)),
        "or": _about("A gate that is down when any of these nodes or conditions is.", _list(NAME)),
        "at_least": _about("A gate that is down when this many of its inputs are.", NUMBER),
        "of": _about("The inputs of at_least.", _list(NAME)),
        "noisy_or": _about("A gate that each input takes down with this probability.", _named(NUMBER)),
        "leak": _about("The probability that a noisy_or is down with no input.", NUMBER),
        "note": _about("Shown with the answers, and by sojourn check.", NAME),
    }
)
ARCS = (NAME, _list(NAME), _named(NUMBER))
TRANSITION = Record(
    {
        "rate": _about("Of a timed transition, for each server at work.", NUMBER),
        "servers": _about("1 by default, or inf.", NUMBER),
        "weight": _about("Of an immediate transition.", NUMBER),
        "priority": _about("Of an immediate transition: 1 by default, and the highest wins.", NUMBER),
        "inputs": _about("Places, or places to the tokens that a firing takes.", *ARCS),
        "outputs": _about("Places, or places to the tokens that a firing gives.", *ARCS),
        "inhibitors": _about("Places, or places to the tokens from which the transition is disabled.", *ARCS),
        "when": WHEN,
    }
)
REWARD_TERM = Record(
    {
        "when": WHEN,
        "rate": _about("Accrues per unit of time.", NUMBER),
        "amount": _about("Accrues per jump of the node.", NUMBER),
        "node": NAME,
        "from": _about("The state that the jump leaves.", *STATES),
        "to": _about("The state that the jump enters.", *STATES),
    }
)
OBSERVATION = Record(
    {
        "node": NAME,
        "at": NUMBER,
        "during": _about("[a, b], which includes a and not b.", _list(NUMBER)),
        "is": _about("A state, one of several, or posterior probabilities.", *STATES, _named(NUMBER)),
        "is_not": _about("Excluded states, or posterior probabilities of exclusions.", *STATES, _named(NUMBER)),
        "likelihood": _about("Weights of a noisy reading.", _named(NUMBER)),
        "reading": _about("The noisy node whose table gave those weights.", NAME),
        "shown": _about("The states that it showed, with weights.", _named(NUMBER)),
        "from": _about("The state that a jump leaves.", *STATES, _named(NUMBER)),
        "to": _about("The state that a jump enters.", *STATES, _named(NUMBER)),
        "jumps": _about("How many such jumps the window holds.", {"enum": ["some", "none"]}),
    },
    ("node",),
)
TABLE = Record(
    {
        "table": _about("The path of the records.", TEXT),
        **dict.fromkeys(("id", "time", "origin", "sheet"), NAME),
        **{key: {"enum": [True, False, "true", "false"]} for key in ("visits", "left")},
        "exact_entry": _about("Nodes, and the states whose entry a visit times exactly.", _named({"anyOf": [*STATES]})),
        "noisy": _about("Immediate nodes that are drawn afresh at each reading.", *STATES),
        "start": {"enum": ["model", "seen"]},
        "decimal": {"enum": [".", ","]},
        "dates": {"enum": ["dmy", "mdy"]},
    },
    ("table",),
)
ACTION = Record(
    {
        "at": _about("When it is done.", *TIMES),
        "do": _about("Delayed nodes, and the states that they are put in.", _named(NAME)),
        "when": WHEN,
        "set": _about("Parameter values from then on.", _named(NUMBER)),
        "covariate": _about("Marks recorded values, which a what-if replaces.", {"enum": [True, "true", "True"]}),
    },
    ("at",),
)
QUERY = Record(
    {
        "probability": _about("The probability of a condition.", TEXT),
        "distribution": _about("The distribution of a node, or the joint one of several.", *STATES),
        "mean": _about("The expected value of an expression.", NUMBER),
        "time_in": _about("The expected time for which a condition holds.", TEXT),
        "transitions": _about("The expected number of a node's jumps.", NAME),
        "throughput": _about("The rate at which a net's transition fires, or a node jumps.", NAME),
        "reach": _about("The probability that a condition holds at some time in the window.", TEXT),
        "time_until": _about("The time until a condition first holds.", TEXT),
        "reward": _about("The expected total or rate of a reward.", NAME),
        "log_likelihood": _about("The log of the evidence's probability or density.", {"enum": [True, "true", "True"]}),
        "isolate": _about("A node's unconditional intensity matrix.", NAME),
        "at": _about("The times asked about; inf is the long run.", *TIMES),
        "during": _about("[a, b]; several ends give a curve.", _list({"anyOf": [*TIMES]})),
        "after": NUMBER,
        "quantiles": _about("Probabilities whose quantiles replace the mean.", NUMBER, _list(NUMBER)),
        "from": _about("Count only jumps out of these states.", *STATES),
        "to": _about("Count only jumps into these states.", *STATES),
        "given": _about("Use only what was known at each time.", {"enum": ["past", "all"]}),
        "sensitivity": _about("Derivatives for these parameters, for all, or for the model's entries.", *STATES),
        "set": SET,
    }
)
STUDY = Record(
    {
        "format": _about("The version of the file format.", NUMBER),
        "name": NAME,
        "time_unit": NAME,
        "parameters": _named(NUMBER),
        "nodes": _named(NODE.schema),
        "places": _about("In place of nodes: a Petri net's places, with their first tokens.", _named(NUMBER)),
        "transitions": _named(TRANSITION.schema),
        "rewards": _named(_list(REWARD_TERM.schema)),
        "model": _about("The path of a file that holds the parameters, nodes and rewards.", TEXT),
        "set": SET,
        "evidence": _about("Observations, or a table of them.", _list(OBSERVATION.schema), TEXT, TABLE.schema),
        "actions": _list(ACTION.schema),
        "queries": _named(QUERY.schema),
        "engine": TEXT,
        "tolerance": _about("The error allowed, relative to each answer.", NUMBER),
        "absolute_tolerance": _about("An error that is small enough for any answer.", NUMBER),
        "seed": NUMBER,
        "cluster_size": _about("The most nodes that the isolation engine may solve together.", NUMBER),
        "time_limit": _about("Seconds for each query, in engines that sample or iterate.", NUMBER),
        "memory": _about("The most memory to plan for, such as 4GB.", NUMBER),
        "layout": _about("How the editor draws the study. It has no bearing on any answer.", {"type": "object"}),
    }
)


def json_schema() -> Schema:
    """The JSON Schema of a study file."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Sojourn study", **STUDY.schema}
