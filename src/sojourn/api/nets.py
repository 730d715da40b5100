"""A Petri net, as users hold it."""

from dataclasses import replace
from typing import Any

from sojourn.api.documents import Source
from sojourn.files import PathLike, write_atomically
from sojourn.formats.drawing import net_picture, to_svg
from sojourn.formats.nets import written
from sojourn.petri.model import NetModel
from sojourn.petri.reading import as_document, describe_net
from sojourn.petri.translation import translate


class PetriNet:
    """The generalized stochastic Petri net of a model, from `Network.petri_net`."""

    def __init__(self, source: Source) -> None:
        (model, values, _), labels = source
        net = model.net if isinstance(model, NetModel) else translate(model, values).net
        name, unit = labels.get("name", ""), labels.get("time_unit", "")
        self._net = replace(net, parameters={**net.parameters, **values}, name=name, time_unit=unit).unambiguous()

    @property
    def places(self) -> tuple[str, ...]:
        """The names of the places."""
        return tuple(self._net.marking)

    @property
    def transitions(self) -> tuple[str, ...]:
        """The names of the transitions, timed and immediate."""
        return tuple(transition.name for transition in self._net.transitions)

    def describe(self) -> str:
        """The net as it was understood, in words."""
        return describe_net(self._net)

    def to_dict(self) -> dict[str, Any]:
        """The net as a study would hold it. `Network` takes these as keyword arguments."""
        return as_document(self._net)

    def svg(self) -> str:
        """A drawing of the net, in the layout that it came with if it has one."""
        return to_svg(net_picture(self._net))

    def files(self, path: PathLike) -> dict[str, str]:
        """What `save` would write, by path."""
        return written(self._net, path).texts

    def save(self, path: PathLike) -> list[str]:
        """Write .net with its .def, .PNPRO, .pnml, .svg or .dot. Returns what the files' user must know."""
        texts, notes = written(self._net, path)
        for name, text in texts.items():
            write_atomically(name, text)
        return list(notes)

    def __repr__(self) -> str:
        return f"<PetriNet with {len(self.places)} places and {len(self.transitions)} transitions>"

    def _repr_svg_(self) -> str:
        return self.svg()
