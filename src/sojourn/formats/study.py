"""Study files, as YAML or JSON."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sojourn.document import schema, yaml
from sojourn.errors import InputError, Place
from sojourn.files import PathLike

_QUOTED_NUMBER = re.compile(r' "(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)"(?=,?$)', re.MULTILINE)
"""Numbers are held as text. They lose their quotes in JSON, but keep their spelling."""


def bare(value: Any) -> Any:
    """A deep copy in Python's own types."""
    if isinstance(value, dict):
        return {str(key): bare(entry) for key, entry in value.items()}
    return [bare(entry) for entry in value] if isinstance(value, list) else str(value)


def serialised(document: Mapping[str, Any], path: PathLike) -> str:
    content = {"format": schema.FORMAT_VERSION, **bare(dict(document))}
    match Path(path).suffix.lower():
        case ".yaml" | ".yml":
            return yaml.dump(content)
        case ".json":
            return _QUOTED_NUMBER.sub(r" \1", json.dumps(content, indent=1, ensure_ascii=False)) + "\n"
    raise InputError.at(
        Place(),
        f"cannot tell the format of {path} from its name; end it with .yaml, .json or (a model alone) .sm, "
        ".net, .PNPRO, .pnml, .svg or .dot",
    )
