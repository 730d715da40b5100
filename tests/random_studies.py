"""Small random studies that mix every feature, on a coarse grid of times so that ties are common."""

import copy
import math
import random
from itertools import permutations, product

import oracle
from oracle.chain import Chain, read_times
from oracle.model import Model, is_instant

MOST_JOINT_STATES = 36
MOST_ALTERNATIVES = 9
MOST_COUNTING_WINDOWS = 2
GRID = [step / 2 for step in range(11)]
RATES = [0.1, 0.2, 0.3, 0.5, 0.8, 1, 1.5, 2, 3, 5]
PARAMETER_VALUES = {"slow": [0.2, 0.3, 0.5], "fast": [1.5, 2, 2.5], "chance": [0.2, 0.45, 0.9], "quorum": [1, 2]}
PROBABILITIES = {
    1: [[1]],
    2: [[0.5, 0.5], [0.3, 0.7], [0.9, 0.1], [0.25, 0.75]],
    3: [[0.2, 0.3, 0.5], [0.7, 0.2, 0.1], [0.25, 0.5, 0.25]],
}
# No round numbers: a level that a distribution function reaches exactly would make the quantile ill-conditioned.
QUANTILE_LEVELS = [0.0137, 0.2713, 0.5309, 0.9173]


def random_study(seed):
    """A valid model and queries. Now and then the evidence is left unchecked, and so may have to be refused."""
    dice = Dice(seed)
    plain = dice.chance(0.3)  # some of the others come out plain by chance
    nodes = ModelMaker(dice, plain).nodes()
    while not is_usable(nodes):
        nodes = ModelMaker(dice, plain).nodes()
    return StudyMaker(dice, nodes).study()


def in_other_time_unit(study, factor):
    """The same study with times multiplied by `factor` and rates divided by it."""

    def times(value):
        # A range becomes a list: spacing its points afresh could break a tie by rounding.
        scaled = ["inf" if time == math.inf else time * factor for time in read_times(value)]
        return scaled if isinstance(value, list | dict) else scaled[0]

    def rate(value):
        try:
            return float(value) / factor
        except ValueError:
            return f"({value}) / {factor}"

    study = copy.deepcopy(study)

    # Each entry is rebuilt, not edited, since YAML anchors can make several of them one object.
    def rescaled(entry):
        scalers = {
            "at": times,
            "after": times,
            "during": lambda ends: [times(end) for end in ends],
            "rate": lambda value: value if is_instant(entry) else rate(value),
            "matrix": lambda rows: [[rate(value) for value in row] for row in rows],
            "rates": all_rescaled,
        }
        return {key: scalers[key](value) if key in scalers else value for key, value in entry.items()}

    def all_rescaled(entries):
        return [rescaled(entry) for entry in entries]

    for key in study.keys() & {"evidence", "actions"}:
        study[key] = all_rescaled(study[key])
    for key, rescale in {"nodes": rescaled, "queries": rescaled, "rewards": all_rescaled}.items():
        if key in study:
            study[key] = {name: rescale(entry) for name, entry in study[key].items()}
    return study


def regimes():
    """One set of parameters for each structure that a model can have: only the quorum switches rules on and off."""
    typical = {name: values[0] for name, values in PARAMETER_VALUES.items()}
    return [typical | {"quorum": quorum} for quorum in PARAMETER_VALUES["quorum"]]


def delayed_names(nodes):
    return [name for name, node in nodes.items() if "rates" in node]


def lasting_states(nodes):
    """By node, the states that a study may name: those that are not always left at once."""
    model = Model(nodes)
    reached = [Chain(model, parameters, []).states for parameters in regimes()]

    def lasts(node, value):
        fleeting = any(key[:2] == (node, value) for key in model.instant)
        return not fleeting or all(any(state[node] == value for state in states) for states in reached)

    return {name: [s for s in model.states[node] if lasts(node, s)] for node, name in enumerate(model.names)}


def is_usable(nodes):
    """Instant moves settle from anywhere, since actions can lead anywhere, and enough is left to ask about."""
    model = Model(nodes)
    try:
        for parameters in regimes():
            model.settle(dict.fromkeys(product(*model.states), 1.0), parameters)
    except oracle.Refused:
        return False
    lively = delayed_names(nodes) and len(Chain(model, regimes()[0], []).states) > 2
    return lively and all(len(states) > 1 for states in lasting_states(nodes).values())


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, least, most):
        items = list(items)
        return self.sample(items, self.randint(least, min(most, len(items))))

    def maybe(self, probability, key, value):
        return {key: value} if self.chance(probability) else {}

    def distribution(self, states):
        chosen = self.some(states, 2, 3)
        return dict(zip(chosen, self.choice(PROBABILITIES[len(chosen)]), strict=True))

    def state_test(self, states, node):
        if len(states[node]) > 2 and self.chance(0.3):
            return f"{node} {self.choice(['in', 'not in'])} [{', '.join(self.sample(states[node], 2))}]"
        return f"{node} {self.choice(['==', '==', '!='])} {self.choice(states[node])}"

    def condition(self, states, parameters=True):
        """About one or two of the nodes in `states`, and so never a tautology."""
        tests = [self.state_test(states, node) for node in self.some(states, 1, 2)]
        if len(tests) == 1:
            return self.choice([tests[0]] * 4 + [f"not ({tests[0]})"])
        first, second = tests
        quorum = "quorum" if parameters else "2"
        return self.choice(
            [
                f"{first} and {second}",
                f"{first} or {second}",
                f"not ({first} or {second})",
                f"count({first}, {second}) == 1",
                f"count({first}, {second}) >= {quorum}",
            ]
        )

    def rate(self, states):
        if self.chance(0.6):
            return self.choice(RATES)
        formulas = ["slow", "fast", "slow * fast", "fast / 2 + slow", "sqrt(fast)", "exp(-slow)", "max(slow, 0.4)"]
        formulas += ["slow ** 0.5", "min(fast, 2) - chance", "log(1 + fast)"]
        if states and self.chance(0.4):
            return f"{self.choice(['slow', 'fast'])} * (1 + count({self.condition(states)}))"
        return self.choice(formulas)


class ModelMaker:
    """A plain model has only delayed and deterministic immediate nodes, and no instant moves."""

    def __init__(self, dice, plain):
        self.dice, self.plain = dice, plain
        sizes = [MOST_JOINT_STATES + 1]
        while math.prod(sizes) > MOST_JOINT_STATES:
            sizes = [dice.choice([2, 2, 3]) for _ in range(dice.randint(2, 4))]
        # Tables mention only earlier nodes, which keeps them free of cycles.
        names = dice.sample("ABCD", len(sizes))
        self.states = {n: [f"{n.lower()}{i}" for i in range(size)] for n, size in zip(names, sizes, strict=True)}

    def nodes(self):
        dice, nodes = self.dice, {}
        for name in self.states:
            earlier = {node: self.states[node] for node in nodes}
            immediate = dice.chance(0.35 if earlier else 0 if self.plain else 0.2)
            definition = self.immediate(name, earlier) if immediate else self.delayed(name, earlier)
            nodes[name] = {"states": list(self.states[name]), **definition}
        if delayed_names(nodes) and not self.plain:
            if dice.chance(0.3):
                self.add_loop(nodes, dice.choice(delayed_names(nodes)))
            for name in dice.some(delayed_names(nodes), 0, 2):
                self.add_instant_moves(nodes, name)
        return dict(sorted(nodes.items()))

    def others(self, name):
        return {node: states for node, states in self.states.items() if node != name}

    def outcome(self, name, random_share):
        dice, states = self.dice, self.states[name]
        if not dice.chance(random_share):
            return dice.choice(states)
        if dice.chance(0.3):
            return dict(zip(dice.sample(states, 2), ["chance", "1 - chance"], strict=True))
        return dice.distribution(states)

    def table(self, name, parents, random_share):
        conditions = [self.dice.condition(parents) for _ in range(self.dice.randint(1, 2) if parents else 0)]
        rules = [{"when": when, "is": self.outcome(name, random_share)} for when in dict.fromkeys(conditions)]
        last = self.outcome(name, random_share)
        while rules and last == rules[0]["is"]:
            last = self.outcome(name, random_share)
        return [*rules, {"is": last}]

    def immediate(self, name, earlier):
        dice = self.dice
        if self.plain or (earlier and dice.chance(0.25)):
            return {"table": self.table(name, earlier, 0)}
        if not earlier or dice.chance(0.1):
            return {"table": self.table(name, {}, 1)}
        return {"table": self.table(name, earlier, 0.7), **dice.maybe(0.2, "parents", dice.some(earlier, 1, 1))}

    def delayed(self, name, earlier):
        dice = self.dice
        rates = self.matrices(name) if dice.chance(0.3) else self.rules(name)
        initial = self.table(name, earlier, 0.7) if earlier and dice.chance(0.35) else self.outcome(name, 0.7)
        return {"rates": rates, **dice.maybe(0.8, "initial", initial)}

    def exclusive_conditions(self, name):
        dice, others = self.dice, self.others(name)
        condition, parent = dice.condition(others), dice.choice(list(others))
        return dice.choice(
            [
                [{}],
                [{"when": condition}],
                [{"when": condition}, {}],
                [{"when": condition}, {}],
                [{"when": condition}, {"when": f"not ({condition})"}],
                [{"when": f"{parent} == {state}"} for state in others[parent]],
            ]
        )

    def moves(self, name):
        dice, states = self.dice, self.states[name]
        absorbing = states[-1] if dice.chance(0.2) else None
        pairs = [pair for pair in permutations(states, 2) if pair[0] != absorbing]
        return dice.some(pairs, math.ceil(0.6 * len(pairs)), len(pairs))

    def rules(self, name):
        return [
            {"from": source, "to": target, "rate": self.dice.rate(self.others(name)), **when}
            for source, target in self.moves(name)
            for when in self.exclusive_conditions(name)
        ]

    def matrices(self, name):
        dice, states, moves = self.dice, self.states[name], self.moves(name)

        def matrix():
            with_diagonal = dice.chance(0.5)
            entry = (lambda: dice.choice(RATES)) if with_diagonal else (lambda: dice.rate({}))
            rows = [[entry() if (source, target) in moves else 0 for target in states] for source in states]
            if with_diagonal:
                for index, row in enumerate(rows):
                    row[index] = round(-sum(row), 6)
            return rows

        return [{"matrix": matrix(), **when} for when in self.exclusive_conditions(name)]

    def add_instant_moves(self, nodes, name):
        dice, rules = self.dice, nodes[name]["rates"]
        taken = [(rule["from"], rule["to"]) for rule in rules if is_instant(rule)]
        for source, target in dice.some(permutations(self.states[name], 2), 1, 2):
            if (source, target) not in taken:
                when = dice.condition(self.others(name))
                rules.insert(0, {"from": source, "to": target, "rate": "inf", "when": when})

    def add_loop(self, nodes, name):
        """The node flips back and forth until a coin, tossed again at each flip, tells it to stop."""
        names = list(self.states)
        later = names[names.index(name) + 1 :]
        if not later:
            return
        coin = self.dice.choice(later)
        first, second = self.dice.sample(self.states[name], 2)
        again, stop = self.dice.sample(self.states[coin], 2)
        table = [
            {"when": f"{name} == {first}", "is": {again: "chance", stop: "1 - chance"}},
            {"is": {again: 0.4, stop: 0.6}},
        ]
        nodes[coin] = {"states": list(self.states[coin]), "table": table}
        for source, target in permutations([first, second]):
            nodes[name]["rates"].insert(0, {"from": source, "to": target, "rate": "inf", "when": f"{coin} == {again}"})


class StudyMaker:
    def __init__(self, dice, nodes):
        self.dice, self.nodes = dice, nodes
        self.states = lasting_states(nodes)
        self.favourite_times = dice.sample(GRID, 3)

    def study(self):
        dice = self.dice
        study = {
            "parameters": {name: dice.choice(values) for name, values in PARAMETER_VALUES.items()},
            "nodes": self.nodes,
            "rewards": {"gain": [self.reward_term() for _ in range(dice.randint(1, 4))]},
            **dice.maybe(0.1, "set", self.new_values()),
            **dice.maybe(0.55, "actions", [self.action() for _ in range(dice.randint(1, 3))]),
        }
        if evidence := self.evidence(study):
            study["evidence"] = evidence
        kinds = ["probability", "distribution", "mean", "time_in", "transitions", "reach", "time_until", "quantiles"]
        kinds += ["reward_at", "reward_during"]
        if not any(isinstance(entry.get(key), dict) for entry in evidence for key in ("is", "is_not", "from", "to")):
            kinds.append("log_likelihood")
        study["queries"] = {kind: self.query(kind) for kind in dice.some(kinds, 4, 8)}
        return study

    def time(self):
        return self.dice.choice(self.favourite_times if self.dice.chance(0.6) else GRID)

    def span(self):
        start, end = sorted([self.time(), self.time()])
        return [start, end] if start < end or self.dice.chance(0.1) else self.span()

    def times(self, earliest=0, endless=False):
        dice = self.dice
        times = list(dict.fromkeys(max(earliest, self.time()) for _ in range(3)))
        if endless and dice.chance(0.2):
            times.insert(dice.randint(0, len(times)), "inf")
        if earliest <= 3 and dice.chance(0.1):
            start = dice.choice([time for time in GRID if earliest <= time <= 3])
            return {"from": start, "to": start + dice.choice([1, 2]), "points": 3}
        return times if dice.chance(0.5) else times[0]

    def node(self):
        return self.dice.choice(list(self.states))

    def new_values(self):
        return {name: self.dice.choice(PARAMETER_VALUES[name]) for name in self.dice.some(PARAMETER_VALUES, 1, 2)}

    def jump_ends(self, node):
        source, target = self.dice.sample(self.states[node], 2)
        return self.dice.maybe(0.65, "from", source) | self.dice.maybe(0.65, "to", target)

    def reward_term(self):
        dice, node = self.dice, self.node()
        value = dice.choice([-3, -0.7, 1, 2.5, 10, "fast", "-slow", f"1 + 2 * count({dice.condition(self.states)})"])
        if dice.chance(0.5):
            return {"when": dice.condition(self.states), "rate": value}
        when = dice.maybe(0.4, "when", dice.condition(self.states))
        return {"node": node, **self.jump_ends(node), "amount": value, **when}

    def action(self):
        dice = self.dice
        if dice.chance(0.25):
            return {"at": self.times(), "set": self.new_values()}
        do = {name: dice.choice(self.states[name]) for name in dice.some(delayed_names(self.nodes), 1, 2)}
        changes = dice.maybe(0.25, "set", self.new_values())
        # Whether a `when` sees its own action's `set` is left open, so the two never share a parameter.
        when = dice.maybe(0.4, "when", dice.condition(self.states, parameters=not changes))
        return {"at": self.times(), "do": do, **when, **changes}

    def evidence(self, study):
        wanted, careful = self.dice.choice([0, 1, 2, 2, 3, 3, 4, 5]), self.dice.chance(0.8)
        evidence = []
        for _ in range(4 * wanted):
            extended = [*evidence, self.observation(evidence)]
            if is_cheap(extended) and (not careful or is_possible(study | {"evidence": extended})):
                evidence = extended
            if len(evidence) == wanted:
                break
        self.dice.shuffle(evidence)
        return evidence

    def observation(self, others):
        dice, node, (start, end) = self.dice, self.node(), self.span()
        intervals = [other for other in others if "during" in other and other["during"][1] < GRID[-1]]
        if intervals and dice.chance(0.35):
            touched = dice.choice(intervals)
            node, start = touched["node"], touched["during"][1]
            end = dice.choice([time for time in GRID if time > start])
        at = {"node": node, "at": start if dice.chance(0.7) else end}
        during = {"node": node, "during": [start, end]}
        if start == end or dice.chance(0.6):
            return (at if dice.chance(0.45) else during) | self.reading(node)
        source, target = dice.sample(self.states[node], 2)
        if dice.chance(0.45):
            return at | {"at": at["at"] or end} | self.observed_jump(node, source, target)
        if dice.chance(0.4):
            return during | {"from": source, "to": target}
        ends = self.observed_jump(node, source, target, uncertain=False) if dice.chance(0.85) else {}
        return during | ends | {"jumps": dice.choice(["some", "none"])}

    def reading(self, node):
        dice, states = self.dice, self.states[node]
        one, several = dice.choice(states), dice.some(states, len(states) - 1, len(states) - 1)
        weights = {state: dice.choice([0.05, 0.2, 0.6, 0.9, 1]) for state in dice.some(states, 2, 3)}
        certain = [{"is": one}, {"is": one}, {"is": several}, {"is_not": one}, {"is_not": several}]
        soft = [{"is": dice.distribution(states)}, {"is_not": dice.distribution(states)}, {"likelihood": weights}]
        return dice.choice(certain + soft)

    def observed_jump(self, node, source, target, uncertain=True):
        dice, states = self.dice, self.states[node]
        sources, targets = ([state for state in states if state != other] for other in (target, source))
        forms = [{"from": source, "to": target}] * 2 + [{"from": source}, {"to": target}]
        forms += [{"from": sources, "to": target}, {"from": source, "to": targets}]
        if uncertain:
            forms.append({dice.choice(["from", "to"]): dice.distribution(states)})
        if uncertain and len(states) > 2:
            forms += [{"from": dice.distribution(sources), "to": target}]
            forms += [{"from": source, "to": dice.distribution(targets)}]
        return dice.choice(forms)

    def query(self, kind):
        dice, node, condition = self.dice, self.node(), self.dice.condition(self.states)
        start = 0 if dice.chance(0.4) else self.span()[0]
        at = {"at": self.times(endless=True), **dice.maybe(0.35, "given", "past")}
        during = {"during": [start, self.times(start, endless=True)]}
        wait = {"time_until": condition, **dice.maybe(0.7, "after", start)}
        query = {
            "probability": {"probability": condition, **at},
            "distribution": {"distribution": node if dice.chance(0.5) else dice.some(self.states, 1, 2), **at},
            "mean": {"mean": f"fast * count({condition}, {dice.state_test(self.states, node)}) - slow", **at},
            "time_in": {"time_in": condition, **during},
            "transitions": {"transitions": node, **self.jump_ends(node), **during},
            "reach": {"reach": condition, **during},
            "time_until": wait,
            "quantiles": {**wait, "quantiles": dice.some(QUANTILE_LEVELS, 1, 2)},
            "reward_at": {"reward": "gain", **at},
            "reward_during": {"reward": "gain", **during},
            "log_likelihood": {"log_likelihood": True},
        }[kind]
        return query | dice.maybe(0.12, "set", self.new_values())


def is_cheap(evidence):
    """The oracle's work grows exponentially with uncertain observations and with windows that count jumps."""
    alternatives = math.prod(len(value) for entry in evidence for value in entry.values() if isinstance(value, dict))
    windows = [entry for entry in evidence if "during" in entry and entry.keys() & {"from", "to", "jumps"}]
    counting = sum(window.get("jumps") != "none" for window in windows)
    return alternatives <= MOST_ALTERNATIVES and counting <= MOST_COUNTING_WINDOWS


def is_possible(study):
    try:
        oracle.solve(study)
    except oracle.Refused:
        return False
    return True
