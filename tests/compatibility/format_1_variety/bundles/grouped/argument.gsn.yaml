G1:
  text: "net at epoch_2, supervised by score, meets its requirements on out-of-distribution inputs. (inconclusive)"
  supportedBy: ["S1", "S2"]
  classes: ["inconclusive"]

S1:
  text: "Argue over each requirement. (inconclusive)"
  supportedBy: ["G2", "G3", "G4", "G5", "G6", "G7", "G8", "G9", "G10", "G11", "G12", "G13", "G14", "G15", "G16", "G17", "G18", "G19", "G20", "G21", "G22", "G23", "G24", "G25", "G26", "G27", "G28", "G29", "G30", "G31", "G32", "G33", "G34", "G35", "G36", "G37", "G38", "G39", "G40", "G41", "G42", "G43", "G44", "G45", "G46", "G47", "G48", "G49", "G50", "G51"]
  classes: ["inconclusive"]

G2:
  text: "accuracy: accuracy ≥ 30% (supported)"
  supportedBy: ["Sn1"]
  classes: ["supported"]

Sn1:
  text: "Inliers: 88.93%, pass (supported)"
  classes: ["supported"]

G3:
  text: "drop-accuracy: drop(accuracy) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn2"]
  classes: ["supported"]

Sn2:
  text: "Inliers: 0.00 pp, pass (supported)"
  classes: ["supported"]

G4:
  text: "spread-accuracy: spread(accuracy) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn3"]
  classes: ["supported"]

Sn3:
  text: "Inliers: 4.37 pp, pass (supported)"
  classes: ["supported"]

G5:
  text: "auroc: auroc ≥ 30% (supported)"
  supportedBy: ["Sn4"]
  classes: ["supported"]

Sn4:
  text: "fog: 96.27%, pass (supported)"
  classes: ["supported"]

G6:
  text: "drop-auroc: drop(auroc) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn5"]
  classes: ["supported"]

Sn5:
  text: "fog: 1.12 pp, pass (supported)"
  classes: ["supported"]

G7:
  text: "spread-auroc: spread(auroc) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn6"]
  classes: ["supported"]

Sn6:
  text: "fog: 0.16 pp, pass (supported)"
  classes: ["supported"]

G8:
  text: "aupr_out: aupr_out ≥ 30% Advisory: it does not block. (supported)"
  supportedBy: ["Sn7"]
  classes: ["supported"]

Sn7:
  text: "fog: 94.91%, pass (supported)"
  classes: ["supported"]

G9:
  text: "drop-aupr_out: drop(aupr_out) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn8"]
  classes: ["inconclusive"]

Sn8:
  text: "fog: 1.51 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G10:
  text: "spread-aupr_out: spread(aupr_out) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn9"]
  classes: ["inconclusive"]

Sn9:
  text: "fog: 0.69 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G11:
  text: "aupr_in: aupr_in ≥ 30% Advisory: it does not block. (supported)"
  supportedBy: ["Sn10"]
  classes: ["supported"]

Sn10:
  text: "fog: 97.48%, pass (supported)"
  classes: ["supported"]

G12:
  text: "drop-aupr_in: drop(aupr_in) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn11"]
  classes: ["inconclusive"]

Sn11:
  text: "fog: 0.79 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G13:
  text: "spread-aupr_in: spread(aupr_in) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn12"]
  classes: ["inconclusive"]

Sn12:
  text: "fog: 0.03 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G14:
  text: "fpr95: fpr95 ≤ 50% (inconclusive)"
  supportedBy: ["Sn13"]
  classes: ["inconclusive"]

Sn13:
  text: "fog: 16.12%, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G15:
  text: "drop-fpr95: drop(fpr95) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn14"]
  classes: ["inconclusive"]

Sn14:
  text: "fog: 5.19 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G16:
  text: "spread-fpr95: spread(fpr95) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn15"]
  classes: ["inconclusive"]

Sn15:
  text: "fog: 2.46 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G17:
  text: "fpr95_id_positive: fpr95_id_positive ≤ 50% (inconclusive)"
  supportedBy: ["Sn16"]
  classes: ["inconclusive"]

Sn16:
  text: "fog: 19.38%, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G18:
  text: "drop-fpr95_id_positive: drop(fpr95_id_positive) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn17"]
  classes: ["inconclusive"]

Sn17:
  text: "fog: 3.10 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G19:
  text: "spread-fpr95_id_positive: spread(fpr95_id_positive) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn18"]
  classes: ["inconclusive"]

Sn18:
  text: "fog: 6.59 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G20:
  text: "cbpl: cbpl ≥ 30% (supported)"
  supportedBy: ["Sn19"]
  classes: ["supported"]

Sn19:
  text: "fog: 51.46%, pass (supported)"
  classes: ["supported"]

G21:
  text: "drop-cbpl: drop(cbpl) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn20"]
  classes: ["inconclusive"]

Sn20:
  text: "fog: 0.55 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G22:
  text: "spread-cbpl: spread(cbpl) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn21"]
  classes: ["inconclusive"]

Sn21:
  text: "fog: 1.90 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G23:
  text: "cov10: cov10 ≥ 30% (inconclusive)"
  supportedBy: ["Sn22"]
  classes: ["inconclusive"]

Sn22:
  text: "fog: 49.19%, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G24:
  text: "drop-cov10: drop(cov10) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn23"]
  classes: ["inconclusive"]

Sn23:
  text: "fog: 1.50 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G25:
  text: "spread-cov10: spread(cov10) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn24"]
  classes: ["inconclusive"]

Sn24:
  text: "fog: 4.49 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G26:
  text: "selective_cbpl: selective_cbpl ≥ 30% (conditional)"
  supportedBy: ["Sn25"]
  classes: ["conditional"]

Sn25:
  text: "fog: 5.05%, inconclusive (conditional)"
  classes: ["conditional"]

G27:
  text: "drop-selective_cbpl: drop(selective_cbpl) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn26"]
  classes: ["inconclusive"]

Sn26:
  text: "fog: 0.00 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G28:
  text: "spread-selective_cbpl: spread(selective_cbpl) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn27"]
  classes: ["inconclusive"]

Sn27:
  text: "fog: 30.97 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G29:
  text: "selective_cov10: selective_cov10 ≥ 30% (conditional)"
  supportedBy: ["Sn28"]
  classes: ["conditional"]

Sn28:
  text: "fog: 0.00%, inconclusive (conditional)"
  classes: ["conditional"]

G30:
  text: "drop-selective_cov10: drop(selective_cov10) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn29"]
  classes: ["inconclusive"]

Sn29:
  text: "fog: 0.00 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G31:
  text: "spread-selective_cov10: spread(selective_cov10) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn30"]
  classes: ["inconclusive"]

Sn30:
  text: "fog: 43.04 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G32:
  text: "miss_rate: miss_rate ≤ 50% (supported)"
  supportedBy: ["Sn31"]
  classes: ["supported"]

Sn31:
  text: "fog: 3.88%, pass (supported)"
  classes: ["supported"]

G33:
  text: "drop-miss_rate: drop(miss_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn32"]
  classes: ["supported"]

Sn32:
  text: "fog: 0.78 pp, pass (supported)"
  classes: ["supported"]

G34:
  text: "spread-miss_rate: spread(miss_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn33"]
  classes: ["supported"]

Sn33:
  text: "fog: 1.55 pp, pass (supported)"
  classes: ["supported"]

G35:
  text: "false_rejection_rate: false_rejection_rate ≤ 50% (supported)"
  supportedBy: ["Sn34"]
  classes: ["supported"]

Sn34:
  text: "Inliers: 19.40%, pass (supported)"
  classes: ["supported"]

G36:
  text: "drop-false_rejection_rate: drop(false_rejection_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn35"]
  classes: ["supported"]

Sn35:
  text: "Inliers: 0.00 pp, pass (supported)"
  classes: ["supported"]

G37:
  text: "spread-false_rejection_rate: spread(false_rejection_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn36"]
  classes: ["supported"]

Sn36:
  text: "Inliers: 0.82 pp, pass (supported)"
  classes: ["supported"]

G38:
  text: "accepted_error_rate: accepted_error_rate ≤ 50% (supported)"
  supportedBy: ["Sn37"]
  classes: ["supported"]

Sn37:
  text: "Inliers: 12.37%, pass (supported)"
  classes: ["supported"]

G39:
  text: "drop-accepted_error_rate: drop(accepted_error_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn38"]
  classes: ["supported"]

Sn38:
  text: "Inliers: 0.00 pp, pass (supported)"
  classes: ["supported"]

G40:
  text: "spread-accepted_error_rate: spread(accepted_error_rate) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn39"]
  classes: ["supported"]

Sn39:
  text: "Inliers: 7.67 pp, pass (supported)"
  classes: ["supported"]

G41:
  text: "fpr80: fpr80 ≤ 50% (supported)"
  supportedBy: ["Sn40"]
  classes: ["supported"]

Sn40:
  text: "fog: 3.69%, pass (supported)"
  classes: ["supported"]

G42:
  text: "drop-fpr80: drop(fpr80) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn41"]
  classes: ["supported"]

Sn41:
  text: "fog: 0.55 pp, pass (supported)"
  classes: ["supported"]

G43:
  text: "spread-fpr80: spread(fpr80) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn42"]
  classes: ["supported"]

Sn42:
  text: "fog: 1.50 pp, pass (supported)"
  classes: ["supported"]

G44:
  text: "cov20: cov20 ≥ 30% (supported)"
  supportedBy: ["Sn43"]
  classes: ["supported"]

Sn43:
  text: "fog: 62.77%, pass (supported)"
  classes: ["supported"]

G45:
  text: "drop-cov20: drop(cov20) ≤ 20 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn44"]
  classes: ["supported"]

Sn44:
  text: "fog: 1.02 pp, pass (supported)"
  classes: ["supported"]

G46:
  text: "spread-cov20: spread(cov20) ≤ 20 pp Advisory: it does not block. (inconclusive)"
  supportedBy: ["Sn45"]
  classes: ["inconclusive"]

Sn45:
  text: "fog: 2.42 pp, inconclusive (inconclusive)"
  classes: ["inconclusive"]

G47:
  text: "by-class: false_rejection_rate ≤ 30% (conditional)"
  supportedBy: ["Sn46"]
  classes: ["conditional"]

Sn46:
  text: "Inliers: 23.73%, inconclusive (conditional)"
  classes: ["conditional"]

G48:
  text: "by-light: auroc ≥ 70% (supported)"
  supportedBy: ["Sn47"]
  classes: ["supported"]

Sn47:
  text: "fog: 94.67%, pass (supported)"
  classes: ["supported"]

G49:
  text: "drop-by-light: drop(miss_rate) ≤ 50 pp Advisory: it does not block. (supported)"
  supportedBy: ["Sn48"]
  classes: ["supported"]

Sn48:
  text: "fog: 0.90 pp, pass (supported)"
  classes: ["supported"]

G50:
  text: "estimate: fpr95 ≤ 90% (supported)"
  supportedBy: ["Sn49"]
  classes: ["supported"]

Sn49:
  text: "fog: 16.12%, pass (supported)"
  classes: ["supported"]

G51:
  text: "The hazards are identified, and the requirements follow from them. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

S2:
  text: "Argue that the test results carry over to operation. (undeveloped)"
  supportedBy: ["G52", "G53", "G54"]
  classes: ["undeveloped"]

G52:
  text: "The verification data is independent of training, tuning and calibration. (supported)"
  supportedBy: ["Sn50"]
  inContextOf: ["A1"]
  classes: ["supported"]

Sn50:
  text: "Overlap and reuse: pass (supported)"
  classes: ["supported"]

A1:
  text: "The scores of `net` were computed elsewhere. It is assumed that they come from the weights that ship, that no image stands in two roles, and that none of their samples was used to train the network or tune its supervisor."

G53:
  text: "The test data represents operation. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

G54:
  text: "The test platform represents the target. (undeveloped)"
  undeveloped: true
  classes: ["undeveloped"]

CG1:
  text: "Waived until 2999-12-31 by Safety manager (every check): Too few samples."
  challenges: "G47"
  undeveloped: true

CG2:
  text: "Waived until 2999-12-31 by Safety manager (every check): Too few samples."
  challenges: "G26"
  undeveloped: true

CG3:
  text: "Waived until 2999-12-31 by Safety manager (every check): Too few samples."
  challenges: "G29"
  undeveloped: true

CG4:
  text: "Finding (medium): The waiver of `by-light` (every check) expired on 2020-01-01 and waives nothing."
  challenges: "G48"
  undeveloped: true
