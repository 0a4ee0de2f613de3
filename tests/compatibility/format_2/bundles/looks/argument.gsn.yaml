G1:
  text: "net at epoch_2, supervised by score, meets its requirements on out-of-distribution inputs. (open)"
  supportedBy: ["S1", "S2"]
  classes: ["open"]

S1:
  text: "Argue over each identified hazard. (supported)"
  supportedBy: ["G2", "G4", "G5", "G6"]
  classes: ["supported"]

G2:
  text: "H-1 is mitigated. (supported)"
  supportedBy: ["G3"]
  classes: ["supported"]
  "asil": "B"

G3:
  text: "SR-1: harm_rate ≤ 3e-4/h (supported)"
  supportedBy: ["Sn1"]
  inContextOf: ["C1", "A1"]
  classes: ["supported"]

Sn1:
  text: "All conditions: pass, upper bound 1.27e-4/h (supported)"
  classes: ["supported"]

C1:
  text: "Of the budget of 3e-4/h, TC-1 takes 1.27e-4/h (42.45%)."

A1:
  text: "TC-1 occurs at a rate of 0.1/h, and a miss there does harm with a chance of 1%. Source: Fleet log"

G4:
  text: "SR-2: spread(fpr95) ≤ 40 pp (supported)"
  supportedBy: ["Sn2"]
  classes: ["supported"]

Sn2:
  text: "near: pass, upper bound 23.38 pp (supported)"
  classes: ["supported"]

G5:
  text: "SR-3: spread(accuracy) ≤ 10 pp (supported)"
  supportedBy: ["Sn3"]
  classes: ["supported"]

Sn3:
  text: "Inliers: pass, upper bound 6.91 pp (supported)"
  classes: ["supported"]

G6:
  text: "SR-4: selective_cov20 ≥ 10% (supported)"
  supportedBy: ["Sn4"]
  classes: ["supported"]

Sn4:
  text: "near: pass, lower bound 46.82% (supported)"
  classes: ["supported"]

S2:
  text: "Argue that the test results carry over to operation. (open)"
  supportedBy: ["G7", "G8", "G9", "G10"]
  classes: ["open"]

G7:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn5"]
  inContextOf: ["A2"]
  classes: ["supported"]

Sn5:
  text: "Overlap and reuse: pass (supported)"
  classes: ["supported"]

A2:
  text: "The scores of `net` were computed elsewhere. It is assumed that they come from the weights that ship, that no image stands in two roles, and that none of their samples was used to train the network or tune its supervisor."

G8:
  text: "The verification data has had at most 2 looks, as planned. (supported)"
  supportedBy: ["Sn6"]
  inContextOf: ["A3"]
  classes: ["supported"]

A3:
  text: "The correction for planned looks is exact only if each later candidate was chosen knowing just that the earlier ones were blocked. If their reports were read, it is a rule of thumb."

Sn6:
  text: "Look 2 of 2: pass (supported)"
  classes: ["supported"]

G9:
  text: "The test data represents operation. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

G10:
  text: "The test platform represents the target. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

CG1:
  text: "Finding (high): This is a second try. Run 20261225T220847.479Z-2ffa53 of `looks` was blocked on this verification data, and since then there is a looser limit on `harm_rate` (SR-1): <= 0.0003 in place of <= 1e-05. The bounds pay for 2 candidates, though for no looser limit."
  challenges: "S2"
  undeveloped: true

CG2:
  text: "Finding (medium): `harm_rate` is limited, but no blocking requirement limits `false_rejection_rate`, so a supervisor that rejects everything would pass."
  challenges: "G3"
  undeveloped: true
