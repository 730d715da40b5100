# A painkiller's effect depends on meals, and the pain on the weather. Eating, Stomach and Hungry form a cycle.
# The network is from Nodelman, Shelton and Koller (UAI 2002), and its rates are those of CTBN-RLE 1.1.1.
name: The effect of a drug on joint pain
time_unit: hours

parameters:
  rare: 0.01  # The rate of any change that has no particular cause.

nodes:
  Eating:
    states: [no, yes]
    initial: {no: 0.1, yes: 0.9}
    rates:
      - {from: no, to: yes, when: Hungry == yes, rate: 2}
      - {from: no, to: yes, rate: rare}
      - {from: yes, to: no, when: Hungry == yes, rate: 1}
      - {from: yes, to: no, rate: 10}
  Stomach:
    states: [empty, average, full]
    initial: {empty: 0.7, average: 0.2, full: 0.1}
    rates:  # Rows are the states left. A diagonal of 0 is filled in.
      - {when: Eating == yes, matrix: [[0, 6, rare], [rare, 0, 3], [rare, rare, 0]]}
      - {matrix: [[0, rare, rare], [0.3, 0, rare], [rare, 1, 0]]}
  Hungry:
    states: [no, yes]
    initial: {no: 0.6, yes: 0.4}
    rates:
      - {from: no, to: yes, when: Stomach == empty, rate: 2}
      - {from: yes, to: no, when: Stomach == full, rate: 10}
      - {matrix: [[0, rare], [rare, 0]]}
  Uptake:
    states: [no, yes]
    initial: {no: 0.45, yes: 0.55}
    rates:
      - {from: yes, to: no, rate: 0.5}
  Concentration:
    states: [low, medium, high]
    initial: {low: 0.7, medium: 0.2, high: 0.1}
    rates:
      - {when: Uptake == yes and Stomach == empty, matrix: [[0, 2, rare], [rare, 0, 1], [rare, rare, 0]]}
      - {when: Uptake == yes and Stomach == average, matrix: [[0, 1, rare], [rare, 0, 2], [rare, rare, 0]]}
      - {when: Uptake == yes and Stomach == full, matrix: [[0, 0.5, rare], [rare, 0, 4], [rare, rare, 0]]}
      - {matrix: [[0, rare, rare], [0.25, 0, rare], [rare, 0.5, 0]]}
  Barometer:
    states: [falling, steady, rising]
    initial: {falling: 0.3, steady: 0.7}
    rates:
      - {matrix: [[0, 0.2, rare], [0.05, 0, 0.05], [rare, 0.2, 0]]}
  Pain:
    states: [no, yes]
    initial: {no: 0.1, yes: 0.9}
    rates:
      - {from: no, to: yes, when: Barometer == falling and Concentration != medium, rate: 6}
      - {from: no, to: yes, when: Barometer == steady and Concentration == medium, rate: 0.3}
      - {from: no, to: yes, when: Barometer == rising, rate: rare}
      - {from: no, to: yes, rate: 1}
      - {from: yes, to: no, when: Barometer == falling, rate: 0.1}
      - {from: yes, to: no, when: Barometer == steady, rate: 0.3}
      - {from: yes, to: no, when: Barometer == rising, rate: 2}
  Drowsy:
    states: [no, yes]
    initial: {no: 0.1, yes: 0.9}
    rates:
      - {when: Concentration == low, matrix: [[0, 0.17], [0.5, 0]]}
      - {when: Concentration == medium, matrix: [[0, 0.33], [0.33, 0]]}
      - {when: Concentration == high, matrix: [[0, 1], [0.1, 0]]}

evidence:
  - {node: Uptake, at: 0, is: yes}
  - {node: Pain, during: [0, 1.5], is: yes}
  - {node: Drowsy, at: 4, is: no}

queries:
  level: {distribution: Concentration, at: {from: 0, to: 8, points: 9}}
  sore_and_sleepy: {time_in: Pain == yes and Drowsy == yes, during: [0, 8]}
