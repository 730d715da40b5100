# Two shutdown valves, either of which can stop the flow. A stuck valve goes unnoticed until its next proof test.
# The rates and costs are illustrative.
name: Shutdown valves with staggered proof tests
time_unit: months

parameters:
  sticking: 0.002
  common_cause: 0.0001
  outage_cost: 50000

nodes:
  Supply:  # Dirty air jams both valves.
    states: [clean, dirty]
    rates:
      - {from: clean, to: dirty, rate: common_cause}
  V1:
    states: [free, stuck]
    rates:
      - {from: free, to: stuck, when: Supply == dirty, rate: inf}  # An instant move.
      - {from: free, to: stuck, rate: sticking}
  V2:
    states: [free, stuck]
    rates:
      - {from: free, to: stuck, when: Supply == dirty, rate: inf}
      - {from: free, to: stuck, rate: sticking}
  Shutdown:
    states: [ready, failed]
    table:
      - {when: V1 == stuck and V2 == stuck, is: failed}
      - {is: ready}

rewards:
  risk:
    - {when: Shutdown == failed, rate: outage_cost}

# An action changes the system and says nothing about its state.
actions:
  - {at: [12, 24], do: {V1: free, Supply: clean}}
  - {at: [6, 18, 30], do: {V2: free, Supply: clean}}
  - {at: 24, set: {sticking: 0.004}}  # Harsher service from the third year.

queries:
  unavailability: {probability: Shutdown == failed, at: {from: 0, to: 36, points: 73}}
  months_failed: {time_in: Shutdown == failed, during: [0, 36]}
  unreliability: {reach: Shutdown == failed, during: [0, [12, 24, 36]]}
  cost: {reward: risk, during: [0, 36]}
  cost_with_filter: {reward: risk, during: [0, 36], set: {common_cause: 0.00001}}  # A what-if.
