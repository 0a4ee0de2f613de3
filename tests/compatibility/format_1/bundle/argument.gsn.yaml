G1:
  text: "net at epoch_2, supervised by both, meets its requirements on out-of-distribution inputs. (inconclusive)"
  supportedBy: ["S1", "S2"]
  inContextOf: ["C1", "C2", "C3", "A1"]
  classes: ["inconclusive"]

C1:
  text: "Function: Names the brightest colour channel."

C2:
  text: "Operating domain: Tinted images."

C3:
  text: "On reject: No colour is reported."

A1:
  text: "The synthetic images stand for real ones."

S1:
  text: "Argue over each identified hazard. (inconclusive)"
  supportedBy: ["G2", "G5", "G6", "G7", "G8", "G9", "G10"]
  classes: ["inconclusive"]

G2:
  text: "H-1 is mitigated: “An untinted image is given a colour.” (undeveloped)"
  supportedBy: ["G3", "G4"]
  classes: ["undeveloped"]

G3:
  text: "SR-1: Outliers score higher. (auroc ≥ 60%) (supported)"
  supportedBy: ["Sn1"]
  classes: ["supported"]

Sn1:
  text: "grey: 93.71%, pass (supported)"
  classes: ["supported"]

G4:
  text: "TC-2 is checked on fog: “Fog.” (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

G5:
  text: "SR-2: miss_rate ≤ 0.1% (conditional)"
  supportedBy: ["Sn2", "Sn3"]
  classes: ["conditional"]

Sn2:
  text: "grey: 46.25%, fail (conditional)"
  classes: ["conditional"]

Sn3:
  text: "fog: 63.89%, fail (conditional)"
  classes: ["conditional"]

G6:
  text: "SR-3: false_rejection_rate ≤ 50% (supported)"
  supportedBy: ["Sn4"]
  classes: ["supported"]

Sn4:
  text: "Inliers: 8.11%, pass (supported)"
  classes: ["supported"]

G7:
  text: "SR-4: spread(accuracy) ≤ 5 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn5"]
  classes: ["inconclusive"]

Sn5:
  text: "Inliers: 5.00 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G8:
  text: "SR-5: drop(auroc) ≤ 10 pp (supported)"
  supportedBy: ["Sn6"]
  classes: ["supported"]

Sn6:
  text: "grey: 0.00 pp, pass (supported)"
  classes: ["supported"]

G9:
  text: "SR-6: selective_cov10 ≥ 1% Advisory: it does not block. (supported)"
  supportedBy: ["Sn7"]
  classes: ["supported"]

Sn7:
  text: "grey: 60.00%, pass (supported)"
  classes: ["supported"]

G10:
  text: "SR-7: checks.py::test_threshold passes (supported)"
  supportedBy: ["Sn8"]
  inContextOf: ["J1"]
  classes: ["supported"]

Sn8:
  text: "Assertion: pass (supported)"
  classes: ["supported"]

J1:
  text: "A guard needs a threshold."

S2:
  text: "Argue that the test results carry over to operation. (undeveloped)"
  supportedBy: ["G11", "G12", "G13"]
  classes: ["undeveloped"]

G11:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn9"]
  inContextOf: ["A2"]
  classes: ["supported"]

Sn9:
  text: "Overlap and reuse: pass (supported)"
  classes: ["supported"]

A2:
  text: "It is assumed that `train` holds all that the network learnt from; overlap was checked against it alone."

G12:
  text: "The test data represents operation. (supported)"
  supportedBy: ["Sn10"]
  classes: ["supported"]

Sn10:
  text: "Cited, not checked: Data study 1 (supported)"
  classes: ["supported"]

G13:
  text: "The test platform represents the target. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

CG1:
  text: "Waived until 2999-12-31 by Safety manager (every check): Too few samples."
  challenges: "G5"
  undeveloped: true

CG2:
  text: "Finding (medium): `drop` is measured against run 20261225T094645.648Z-e79c2c, which was incomplete. Being no worse than a run that was not released shows little."
  challenges: "G8"
  undeveloped: true
