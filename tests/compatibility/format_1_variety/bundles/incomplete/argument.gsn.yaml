G1:
  text: "Every assessed classifier and supervisor meets its requirements on out-of-distribution inputs. (inconclusive)"
  supportedBy: ["S1", "S2"]
  classes: ["inconclusive"]

S1:
  text: "Argue over each requirement. (inconclusive)"
  supportedBy: ["G2", "G3"]
  classes: ["inconclusive"]

G2:
  text: "SR-1: auroc ≥ 70% (inconclusive)"
  supportedBy: ["Sn1", "Sn2"]
  classes: ["inconclusive"]

Sn1:
  text: "fog: 100.00%, pass (supported)"
  classes: ["supported"]

Sn2:
  text: "rain: error (inconclusive)"
  classes: ["inconclusive"]

G3:
  text: "The hazards are identified, and the requirements follow from them. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

S2:
  text: "Argue that the test results carry over to operation. (undeveloped)"
  supportedBy: ["G4", "G5", "G6"]
  classes: ["undeveloped"]

G4:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn3"]
  inContextOf: ["A1", "A2"]
  classes: ["supported"]

Sn3:
  text: "Overlap and reuse: pass (supported)"
  classes: ["supported"]

A1:
  text: "The scores of `net` were computed elsewhere. It is assumed that they come from the weights that ship, that no image stands in two roles, and that none of their samples was used to train the network or tune its supervisor."

A2:
  text: "The table of `net` names no samples. It is assumed that every series lists the same samples in the same order, and that the order ignores the scores."

G5:
  text: "The test data represents operation. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

G6:
  text: "The test platform represents the target. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]
