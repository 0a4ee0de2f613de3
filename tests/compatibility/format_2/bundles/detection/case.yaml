{
 "safety_case": 1,
 "models": {
  "net": {
   "task": "detection",
   "factory": "networks.py:Detector",
   "decode": "networks.py:decode"
  }
 },
 "data": {
  "in_distribution": {
   "path": "known",
   "boxes": "known.json"
  },
  "ood": {
   "odd": {
    "path": "odd",
    "boxes": "odd.json"
   }
  },
  "split": "none"
 },
 "supervisors": [
  "confidence"
 ],
 "release": {
  "threshold": {
   "value": -0.8
  }
 },
 "requirements": [
  {
   "id": "R0",
   "check": "miss_rate <= 90%"
  },
  {
   "id": "R1",
   "check": "mistaken_rate <= 90%"
  },
  {
   "id": "R2",
   "check": "unseen_rate <= 90%"
  },
  {
   "id": "R3",
   "check": "recall >= 10%"
  },
  {
   "id": "R4",
   "check": "ghost_rate <= 90%"
  },
  {
   "id": "R5",
   "check": "false_rejection_rate <= 90%"
  },
  {
   "id": "P0",
   "check": "map >= 0.1",
   "blocking": "none"
  },
  {
   "id": "P1",
   "check": "map50 >= 0.1",
   "blocking": "none"
  },
  {
   "id": "P2",
   "check": "auroc >= 0.5",
   "blocking": "none"
  }
 ]
}