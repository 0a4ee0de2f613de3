{
 "safety_case": 1,
 "models": {
  "net": {
   "factory": "net.py:build",
   "checkpoints": "epoch_*.pt"
  },
  "ship": {
   "file": "ship.onnx"
  }
 },
 "data": {
  "train": {
   "path": "train.npz"
  },
  "in_distribution": {
   "path": "in_distribution.npz"
  },
  "ood": {
   "grey": {
    "path": "grey.npz"
   }
  }
 },
 "supervisors": {
  "baseline": "baseline"
 },
 "release": {
  "supervisor": "baseline",
  "threshold": {
   "false_rejection_rate": 0.2
  },
  "model": "ship",
  "export": "onnx"
 },
 "requirements": [
  {
   "id": "same",
   "check": "disagreement_rate <= 8%",
   "against": "net"
  },
  {
   "id": "drop",
   "check": "drop(accuracy) <= 5%",
   "against": "net"
  }
 ],
 "report": {
  "gallery": false
 }
}