G1:
  text: "net at weights, supervised by max_logit, meets its requirements on out-of-distribution inputs. (open)"
  charWrap: 36
  supportedBy: ["S1", "S2"]
  classes: ["open"]

S1:
  text: "Argue over each requirement. (open)"
  charWrap: 36
  supportedBy: ["G2", "G3", "G4", "G5", "G6", "G7", "G8", "G9", "G10", "G11"]
  classes: ["open"]

G2:
  text: "R0: miss_rate ≤ 60% (supported)"
  charWrap: 36
  supportedBy: ["Sn1"]
  classes: ["supported"]

Sn1:
  text: "odd: pass, upper bound 39.30% (supported)"
  charWrap: 36
  classes: ["supported"]

G3:
  text: "R1: false_rejection_rate ≤ 60% (supported)"
  charWrap: 36
  supportedBy: ["Sn2"]
  classes: ["supported"]

Sn2:
  text: "Inliers: pass, upper bound 39.30% (supported)"
  charWrap: 36
  classes: ["supported"]

G4:
  text: "R2: pixel_rejection_rate ≤ 60% (supported)"
  charWrap: 36
  supportedBy: ["Sn3"]
  classes: ["supported"]

Sn3:
  text: "Inliers: pass, upper bound 39.30% (supported)"
  charWrap: 36
  classes: ["supported"]

G5:
  text: "P0: miou ≥ 30% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn4"]
  classes: ["supported"]

Sn4:
  text: "Inliers: pass, lower bound 49.44% (supported)"
  charWrap: 36
  classes: ["supported"]

G6:
  text: "P1: pixel_auroc ≥ 30% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn5"]
  classes: ["supported"]

Sn5:
  text: "odd: pass, lower bound 47.77% (supported)"
  charWrap: 36
  classes: ["supported"]

G7:
  text: "P2: pixel_ap ≥ 10% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn6"]
  classes: ["supported"]

Sn6:
  text: "odd: pass, lower bound 39.90% (supported)"
  charWrap: 36
  classes: ["supported"]

G8:
  text: "P3: pixel_fpr95 ≤ 90% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn7"]
  classes: ["supported"]

Sn7:
  text: "odd: pass, upper bound 59.95% (supported)"
  charWrap: 36
  classes: ["supported"]

G9:
  text: "P4: auroc ≥ 50% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn8"]
  classes: ["supported"]

Sn8:
  text: "odd: pass, lower bound 50.07% (supported)"
  charWrap: 36
  classes: ["supported"]

G10:
  text: "S: miss_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn9"]
  classes: ["supported"]

Sn9:
  text: "odd: pass, upper bound 39.30% (supported)"
  charWrap: 36
  classes: ["supported"]

G11:
  text: "The hazards are identified, and the requirements follow from them. (undeveloped)"
  charWrap: 36
  undeveloped: true
  classes: ["undeveloped"]

S2:
  text: "Argue that the test results carry over to operation. (open)"
  charWrap: 36
  supportedBy: ["G12", "G13", "G14"]
  classes: ["open"]

G12:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  charWrap: 36
  supportedBy: ["Sn10"]
  inContextOf: ["A1", "A2"]
  classes: ["supported"]

Sn10:
  text: "Overlap and reuse: pass (supported)"
  charWrap: 36
  classes: ["supported"]

A1:
  text: "The case names no training data, so overlap with it was not checked."
  charWrap: 36

A2:
  text: "The threshold is given in the case. It is assumed that it was chosen without the verification data."
  charWrap: 36

G13:
  text: "The test data represents operation. (undeveloped)"
  charWrap: 36
  undeveloped: true
  classes: ["undeveloped"]

G14:
  text: "The test platform represents the target. (undeveloped)"
  charWrap: 36
  undeveloped: true
  classes: ["undeveloped"]

CG1:
  text: "Finding (high): 6 of the 12 unknown objects of `odd` are too small or outside the region, and `miss_rate` says nothing about them."
  charWrap: 36
  challenges: "S2"
  undeveloped: true

CG2:
  text: "Finding (medium): `in_distribution` verifies on 6 images. However many objects those hold, the bounds can show little. Also 1 more finding of this kind."
  charWrap: 36
  challenges: "S2"
  undeveloped: true
