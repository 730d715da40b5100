"""The formats of Petri nets, by the endings of their files' names."""

from collections.abc import Callable
from pathlib import Path

from sojourn.errors import InputError, Place, listed
from sojourn.files import PathLike
from sojourn.formats.drawing import net_picture, to_dot, to_svg
from sojourn.formats.net_def import read_net
from sojourn.formats.net_def_writing import write_net
from sojourn.formats.pnml import read_pnml, write_pnml
from sojourn.formats.pnpro import read_pnpro, write_pnpro
from sojourn.petri.exchange import Written
from sojourn.petri.net import Net

READERS: dict[str, Callable[[PathLike, Place | None], Net]] = {
    ".net": read_net,
    ".pnpro": read_pnpro,
    ".pnml": read_pnml,
}
WRITERS: dict[str, Callable[[Net], Written]] = {
    ".net": write_net,
    ".pnpro": write_pnpro,
    ".pnml": write_pnml,
    ".svg": lambda net: Written({".svg": to_svg(net_picture(net))}),
    ".dot": lambda net: Written({".dot": to_dot(net_picture(net))}),
}


def read_any_net(path: PathLike, named_at: Place | None = None) -> Net:
    net = READERS[Path(path).suffix.lower()](path, named_at)
    net.check_names()
    return net


def written(net: Net, path: PathLike) -> Written:
    """With the texts by the paths that they belong at: `path`, and beside a .net its .def."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in WRITERS:
        raise InputError.at(Place(), f"cannot tell the format of {path} from its name; end it with {listed(WRITERS)}")
    texts, notes = WRITERS[suffix](net)
    return Written({str(path if end == suffix else path.with_suffix(end)): texts[end] for end in texts}, notes)
