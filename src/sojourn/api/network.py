"""The network, as users hold it."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from sojourn.api.belief import Belief, Monitor
from sojourn.api.builders import given
from sojourn.api.documents import NET_FILES, Source, open_study, read_source, study_fields, with_settings
from sojourn.api.evidence import Evidence
from sojourn.api.joint import JointChain, joint_chain
from sojourn.api.reading import keyword_options, read_evidence, read_options
from sojourn.document.item import Item, collecting, plain
from sojourn.engines.exact.spaces import Spaces
from sojourn.engines.protocol import Problem
from sojourn.files import PathLike, write_atomically
from sojourn.formats import peers
from sojourn.formats.study import bare, serialised
from sojourn.model.description import describe
from sojourn.petri.model import NetModel

if TYPE_CHECKING:
    import networkx as nx

    from sojourn.api.nets import PetriNet
    from sojourn.formats.drawing import Picture


class Network:
    """A generalized continuous time Bayesian network. It is checked when made, and never changes.

    Parameters
    ----------
    nodes
        Name to node, as in a study file or from `delayed` and `immediate`.
    places, transitions
        In place of nodes, a Petri net, as in a study file.
    parameters
        Name to value.
    rewards
        Name to a list of terms, as in a study file.
    name, time_unit
        Labels.

    Raises
    ------
    InputError
        With every fault found.
    """

    def __init__(
        self,
        nodes: Mapping[str, Any] | None = None,
        *,
        places: Mapping[str, Any] | None = None,
        transitions: Mapping[str, Any] | None = None,
        parameters: Mapping[str, float] | None = None,
        rewards: Mapping[str, Any] | None = None,
        name: str | None = None,
        time_unit: str | None = None,
    ) -> None:
        content = given(name=name, time_unit=time_unit, parameters=parameters, nodes=nodes, rewards=rewards)
        content |= given(places=places, transitions=transitions)
        with collecting() as faults:
            document = Item(plain(content), faults)
            self._source = read_source(document, study_fields(document))
        self._spaces = Spaces(self._source.definition.model)

    @classmethod
    def _of(cls, source: Source, spaces: Spaces | None = None) -> Self:
        network = cls.__new__(cls)
        network._source, network._spaces = source, spaces or Spaces(source.definition.model)
        return network

    @property
    def name(self) -> str:
        """The model's title, or nothing."""
        return self._source.document.get("name", "")

    @property
    def time_unit(self) -> str:
        """What times are in and rates are per, or nothing."""
        return self._source.document.get("time_unit", "")

    @property
    def states(self) -> dict[str, tuple[str, ...]]:
        """Each node's states."""
        return {name: node.states for name, node in self._source.definition.model.visible.items()}

    @property
    def notes(self) -> list[str]:
        """What to know before trusting an answer: the errors of fitted durations, and the nodes' own notes."""
        return self._source.definition.model.notes

    @property
    def parameters(self) -> Mapping[str, float]:
        """Each parameter's value."""
        return MappingProxyType(self._source.definition.parameters)

    def with_parameters(self, values: Mapping[str, float] | None = None, /, **more: float) -> Self:
        """The network with other parameter values. It shares the states already explored."""
        with collecting() as faults:
            source = with_settings(self._source, Item(plain({**(values or {}), **more}), faults))
        return self._of(source, self._spaces)

    @property
    def _problem(self) -> Problem:
        return Problem(self._source.definition, self._spaces)

    def given(self, evidence: Evidence | None = None, *, executor: Executor | None = None, **options: Any) -> Belief:
        """The network under this evidence, or under none, ready for questions.

        Parameters
        ----------
        engine
            ``"auto"`` by default.
        tolerance, absolute_tolerance
            The error allowed: relative to each answer (1e-8 for exact engines, 1e-2 for others), or else absolute.
        seed, time_limit
            For engines that sample or iterate. The limit is in seconds for each question.
        executor
            Any ``concurrent.futures.Executor``, for the samplers. Threads by default.
        memory
            The most to plan for: bytes, or text such as ``"4GB"``.
        cluster_size
            The most nodes that the isolation engine may solve together.
        representation
            ``"dense"``, ``"sparse"``, ``"factored"`` or ``"stiff"`` forces one exact method on the whole model, as a
            cross-check.
        """
        with collecting() as faults:
            content = evidence.to_dict() if isinstance(evidence, Evidence) else given(evidence=plain(evidence or ()))
            fields = (document := Item({**content, **keyword_options(options)}, faults)).mapping()
            (seen, done), chosen = document.together(
                lambda: read_evidence(self._source.definition, document, fields), lambda: read_options(document, fields)
            )
        return Belief(
            self._problem._replace(observations=seen, actions=done), self.time_unit, replace(chosen, executor=executor)
        )

    def monitor(self, *, tolerance: float | None = None, absolute_tolerance: float | None = None) -> Monitor:
        """An online filter that has seen nothing yet."""
        with collecting() as faults:
            document = Item(plain(given(tolerance=tolerance, absolute_tolerance=absolute_tolerance)), faults)
            options = read_options(document, document.mapping())
        return Monitor(self._problem, self.time_unit, options)

    def amalgamate(self) -> JointChain:
        """The joint intensity matrix over the tangible states, with their labels and the initial distribution."""
        return joint_chain(self._source.definition)

    def graph(self) -> "nx.DiGraph":
        """Nodes with the attributes ``states`` and ``immediate``, and arcs from parents.

        An arc's ``initial_only`` is true if the parent matters only at time 0.
        """
        import networkx as nx

        graph, nodes = nx.DiGraph(name=self.name), self._source.definition.model.visible
        graph.add_nodes_from(
            (name, {"states": node.states, "immediate": node.immediate}) for name, node in nodes.items()
        )
        for name, node in nodes.items():
            for parent in sorted((node.parents | node.initial_parents) & nodes.keys()):
                graph.add_edge(parent, name, initial_only=parent not in node.parents)
        return graph

    def describe(self) -> str:
        """The model as understood, in words."""
        if isinstance(self._source.definition.model, NetModel):
            return self.petri_net().describe()
        return describe(self._source.definition.model, self.parameters, self.name, self.time_unit)

    def petri_net(self) -> "PetriNet":
        """The generalized stochastic Petri net with the same Markov chain, to draw or to save."""
        from sojourn.api.nets import PetriNet

        return PetriNet(self._source)

    def svg(self, positions: Mapping[str, tuple[float, float]] | None = None) -> str:
        """A drawing. `positions` are the nodes' centres in pixels; unless they place every node, it is laid out."""
        from sojourn.formats.drawing import to_svg

        return to_svg(self._picture(positions))

    def _picture(self, positions: Mapping[str, tuple[float, float]] | None = None) -> "Picture":
        from sojourn.formats.drawing import net_picture, network_picture

        model = self._source.definition.model
        return net_picture(model.net) if isinstance(model, NetModel) else network_picture(model, self.name, positions)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the arguments that would make this network, with every scalar as text."""
        return bare(self._source.document)

    def save(self, path: PathLike) -> None:
        """Write the network, atomically: as a study (.yaml, .yml, .json), or for PRISM and Storm (.sm, .prism).

        .net, .PNPRO and .pnml give its Petri net, and .svg and .dot a drawing. .causalhub.json and .pyctbn.json
        give the files of those libraries.
        """
        if (suffix := Path(path).suffix.lower()) in NET_FILES:
            self.petri_net().save(path)
        elif suffix in (".svg", ".dot"):
            from sojourn.formats.drawing import to_dot, to_svg

            write_atomically(path, (to_svg if suffix == ".svg" else to_dot)(self._picture()))
        elif write := peers.writer(path):
            write_atomically(path, write(self._source.definition, self.name))
        elif suffix in (".sm", ".prism"):
            from sojourn.formats.prism import to_prism

            write_atomically(path, to_prism(self._source.definition))
        else:
            write_atomically(path, serialised(self._source.document, path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.to_dict(),)

    def __repr__(self) -> str:
        return f"<Network{self.name and f' {self.name!r}'} with {len(self._source.definition.model.visible)} nodes>"

    def _repr_html_(self) -> str:
        from sojourn.plots.display import network_html

        return network_html(self.svg(), self.describe())


def _rebuilt(arguments: dict[str, Any]) -> Network:
    return Network(**arguments)


def load(path: PathLike, *, set: Mapping[str, float | str] | None = None) -> Network:
    """The network that a study file holds or names, with the parameter values of `set`.

    `Study.load` reads its evidence and queries too.
    """
    with collecting() as faults:
        source = read_source(*open_study(path, faults, set))
    return Network._of(source)
