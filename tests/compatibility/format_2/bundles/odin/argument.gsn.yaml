G1:
  text: "net at weights, supervised by odin, meets its requirements on out-of-distribution inputs. (undeveloped)"
  supportedBy: ["S1", "S2"]
  classes: ["undeveloped"]

S1:
  text: "Argue over each requirement. (undeveloped)"
  supportedBy: ["G2", "G3", "G4"]
  classes: ["undeveloped"]

G2:
  text: "SR-1: miss_rate ≤ 90% (supported)"
  supportedBy: ["Sn1"]
  classes: ["supported"]

Sn1:
  text: "grey: 0.00%, pass (supported)"
  classes: ["supported"]

G3:
  text: "SR-2: false_rejection_rate ≤ 60% (supported)"
  supportedBy: ["Sn2"]
  classes: ["supported"]

Sn2:
  text: "Inliers: 14.44%, pass (supported)"
  classes: ["supported"]

G4:
  text: "The hazards are identified, and the requirements follow from them. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

S2:
  text: "Argue that the test results carry over to operation. (undeveloped)"
  supportedBy: ["G5", "G6", "G7"]
  classes: ["undeveloped"]

G5:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn3"]
  inContextOf: ["A1"]
  classes: ["supported"]

Sn3:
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
  text: "Finding (medium): Of the 70 verification samples of `grey`, 10 are the same as another, or nearly. The bounds are widened to hold with each counted once. If they are frames of clips or tracks, name these as groups with `group`."
  challenges: "S2"
  undeveloped: true
