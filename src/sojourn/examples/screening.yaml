# A disease that is never seen directly, only through a test that is sometimes wrong.
# The rates and the test's accuracy are illustrative, not clinical data.
name: Disease progression under a noisy test
time_unit: years

parameters:
  onset: 0.08
  progression: 0.3
  slowed: 0.4  # Treatment multiplies the rate of progression by this.
  mortality: 0.02

nodes:
  Disease:
    states: [none, mild, severe, dead]
    initial: {none: 0.9, mild: 0.1}
    rates:
      - {from: none, to: mild, rate: onset}
      - {from: mild, to: severe, when: Treated == yes, rate: slowed * progression}
      - {from: mild, to: severe, rate: progression}
      - {from: none, to: dead, rate: mortality}
      - {from: mild, to: dead, rate: 2 * mortality}
      - {from: severe, to: dead, rate: 15 * mortality}
  Treated:
    states: [no, yes]
    rates: []  # Only an action changes it.

# A likelihood is the chance of the test's result in each state. A state left out has 0.
evidence:
  - {node: Disease, at: 1, likelihood: {none: 0.9, mild: 0.25, severe: 0.05}}  # Negative.
  - {node: Disease, at: 3, likelihood: {none: 0.1, mild: 0.75, severe: 0.95}}  # Positive.
  - {node: Disease, at: 4, likelihood: {none: 0.1, mild: 0.75, severe: 0.95}}  # Positive again.

actions:
  - {at: 4, do: {Treated: yes}}

queries:
  as_known_then: {distribution: Disease, at: {from: 0, to: 10, points: 21}, given: past}
  ill_at_first_test: {probability: "Disease in [mild, severe]", at: 1}
  years_left: {time_until: Disease == dead, after: 4, quantiles: [0.25, 0.5, 0.75]}
  years_left_if_useless: {time_until: Disease == dead, after: 4, quantiles: [0.25, 0.5, 0.75], set: {slowed: 1}}
