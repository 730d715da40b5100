# A pump's patchy logbook, which takes most kinds of evidence to write down. The rates are illustrative.
name: Kinds of evidence about a pump
time_unit: weeks

nodes:
  Bearing:
    states: [good, worn, seized]
    rates:
      - {from: good, to: worn, rate: 0.1}
      - {from: worn, to: seized, rate: 0.2}
      - {from: seized, to: good, rate: 1}
  Noise:
    states: [quiet, loud]
    rates:
      - {from: quiet, to: loud, when: Bearing == worn, rate: 2}
      - {from: quiet, to: loud, rate: 0.05}
      - {from: loud, to: quiet, when: Bearing != worn, rate: 3}

evidence:
  - {node: Noise, during: [0, 3], is: quiet}  # Watched throughout.
  - {node: Noise, at: 5, from: quiet, to: loud}  # The very moment of a change.
  - {node: Bearing, during: [6, 9], to: seized, jumps: some}  # It seized, and nobody wrote down when.
  - {node: Bearing, during: [10, 13], is_not: seized}  # It ran, whether good or worn.
  - {node: Bearing, at: 14, likelihood: {good: 0.2, worn: 0.9}}  # An oil sample of known accuracy.
  - {node: Noise, during: [15, 17], jumps: none}  # No change, in whichever state.
  - {node: Bearing, at: 19, is: {good: 0.3, worn: 0.7}}  # A final judgement, all else considered.

queries:
  bearing: {distribution: Bearing, at: {from: 0, to: 20, points: 41}}
  seizures: {transitions: Bearing, to: seized, during: [0, 20]}
