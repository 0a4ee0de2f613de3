G1:
  text: "net at weights, supervised by confidence, meets its requirements on out-of-distribution inputs. (inconclusive)"
  charWrap: 36
  supportedBy: ["S1", "S2"]
  classes: ["inconclusive"]

S1:
  text: "Argue over each requirement. (inconclusive)"
  charWrap: 36
  supportedBy: ["G2", "G3", "G4", "G5", "G6", "G7", "G8", "G9", "G10", "G11"]
  classes: ["inconclusive"]

G2:
  text: "R0: miss_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn1"]
  classes: ["supported"]

Sn1:
  text: "odd: pass, upper bound 73.92% (supported)"
  charWrap: 36
  classes: ["supported"]

G3:
  text: "R1: mistaken_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn2"]
  classes: ["supported"]

Sn2:
  text: "odd: pass, upper bound 22.09% (supported)"
  charWrap: 36
  classes: ["supported"]

G4:
  text: "R2: unseen_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn3"]
  classes: ["supported"]

Sn3:
  text: "odd: pass, upper bound 73.92% (supported)"
  charWrap: 36
  classes: ["supported"]

G5:
  text: "R3: recall ≥ 10% (supported)"
  charWrap: 36
  supportedBy: ["Sn4"]
  classes: ["supported"]

Sn4:
  text: "Inliers: pass, lower bound 47.10% (supported)"
  charWrap: 36
  classes: ["supported"]

G6:
  text: "R4: ghost_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn5"]
  classes: ["supported"]

Sn5:
  text: "Inliers: pass, upper bound 12.21% (supported)"
  charWrap: 36
  classes: ["supported"]

G7:
  text: "R5: false_rejection_rate ≤ 90% (supported)"
  charWrap: 36
  supportedBy: ["Sn6"]
  classes: ["supported"]

Sn6:
  text: "Inliers: pass, upper bound 44.27% (supported)"
  charWrap: 36
  classes: ["supported"]

G8:
  text: "P0: map ≥ 10% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn7"]
  classes: ["supported"]

Sn7:
  text: "Inliers: pass, lower bound 71.05% (supported)"
  charWrap: 36
  classes: ["supported"]

G9:
  text: "P1: map50 ≥ 10% Advisory: it does not block. (supported)"
  charWrap: 36
  supportedBy: ["Sn8"]
  classes: ["supported"]

Sn8:
  text: "Inliers: pass, lower bound 71.05% (supported)"
  charWrap: 36
  classes: ["supported"]

G10:
  text: "P2: auroc ≥ 50% Advisory: it does not block. (inconclusive)"
  charWrap: 36
  supportedBy: ["Sn9"]
  classes: ["inconclusive"]

Sn9:
  text: "odd: inconclusive, bounds 7.20 to 98.48% (inconclusive)"
  charWrap: 36
  classes: ["inconclusive"]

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
  text: "Finding (medium): 6 images with a near-duplicate in another role, such as `21.png` of `in_distribution` and `0.png` of `odd`; `11.png` of `in_distribution` and `1.png` of `odd`. Near-duplicates make a result look better founded than it is; compare them by eye."
  charWrap: 36
  challenges: "S2"
  undeveloped: true

CG2:
  text: "Finding (medium): Of the 24 verification images of `in_distribution`, 1 is the same as another, or nearly. The bounds are widened to hold with each counted once. If they are frames of clips or tracks, name these as groups with `group`. Also 1 more finding of this kind."
  charWrap: 36
  challenges: "S2"
  undeveloped: true

CG3:
  text: "Finding (medium): `odd` verifies on 16 images. However many objects those hold, the bounds can show little."
  charWrap: 36
  challenges: "S2"
  undeveloped: true

CG4:
  text: "Finding (medium): 12 of the 25 unknown objects of `odd` get no box, and `mistaken_rate` does not count those against the detector."
  charWrap: 36
  challenges: "S2"
  undeveloped: true
