G1:
  text: "net at table, supervised by score, meets its requirements on out-of-distribution inputs. (undeveloped)"
  supportedBy: ["S1", "S2"]
  classes: ["undeveloped"]

S1:
  text: "Argue over each requirement. (undeveloped)"
  supportedBy: ["G2", "G3"]
  classes: ["undeveloped"]

G2:
  text: "SR-1: miss_rate ≤ 5% (conditional)"
  supportedBy: ["Sn1"]
  classes: ["conditional"]

Sn1:
  text: "fog: 0.00%, inconclusive (conditional)"
  classes: ["conditional"]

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
  supportedBy: ["Sn2"]
  inContextOf: ["A1", "A2"]
  classes: ["supported"]

Sn2:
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

CG1:
  text: "Waived until 2999-01-01 by Safety manager (verdicts: inconclusive): Too few outliers."
  challenges: "G2"
  undeveloped: true

CG2:
  text: "Finding (medium): Of the 320 verification samples of `in_distribution`, 240 are the same as another, or nearly. The bounds are widened to hold with each counted once. Check whether rows were written twice. Also 1 more finding of this kind."
  challenges: "S2"
  undeveloped: true

CG3:
  text: "Finding (medium): `miss_rate` is limited, but no blocking requirement limits `false_rejection_rate`, so a supervisor that rejects everything would pass."
  challenges: "G2"
  undeveloped: true
