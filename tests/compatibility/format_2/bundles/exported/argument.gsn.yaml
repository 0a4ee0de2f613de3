G1:
  text: "ship at ship, supervised by baseline, meets its requirements on out-of-distribution inputs. (open)"
  supportedBy: ["S1", "S2"]
  classes: ["open"]

S1:
  text: "Argue over each requirement. (open)"
  supportedBy: ["G2", "G3", "G4"]
  classes: ["open"]

G2:
  text: "same: disagreement_rate ≤ 8% against net (supported)"
  supportedBy: ["Sn1", "Sn2"]
  classes: ["supported"]

Sn1:
  text: "Inliers: pass, upper bound 1.24% (supported)"
  classes: ["supported"]

Sn2:
  text: "grey: pass, upper bound 1.65% (supported)"
  classes: ["supported"]

G3:
  text: "drop: drop(accuracy) ≤ 5 pp against net (supported)"
  supportedBy: ["Sn3"]
  classes: ["supported"]

Sn3:
  text: "Inliers: pass, upper bound 1.24 pp (supported)"
  classes: ["supported"]

G4:
  text: "The hazards are identified, and the requirements follow from them. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

S2:
  text: "Argue that the test results carry over to operation. (open)"
  supportedBy: ["G5", "G6", "G7"]
  classes: ["open"]

G5:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn4"]
  inContextOf: ["A1"]
  classes: ["supported"]

Sn4:
  text: "Overlap and reuse: pass (supported)"
  classes: ["supported"]

A1:
  text: "It is assumed that `train` holds all that the network learnt from; overlap was checked against it alone."

G6:
  text: "The test data represents operation. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

G7:
  text: "The test platform represents the target. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

CG1:
  text: "Finding (high): Nothing limits how many outliers of `grey` the deployed threshold accepts, so one that accepts them all would be released. Add a blocking requirement on `miss_rate`."
  challenges: "S2"
  undeveloped: true
