{
 "safety_case": 1,
 "models": {
  "net": {
   "task": "segmentation",
   "factory": "networks.py:Segmenter",
   "input": {
    "size": [
     24,
     32
    ]
   },
   "alarm": {
    "patch": 7,
    "min_area": 20,
    "region": "region.png"
   }
  }
 },
 "data": {
  "in_distribution": {
   "path": "known/images",
   "masks": "known/masks",
   "ignore": [
    255
   ],
   "limit": 6
  },
  "ood": {
   "odd": {
    "path": "odd/images",
    "masks": "odd/masks",
    "ignore": [
     255
    ],
    "anomaly": [
     7
    ],
    "limit": 6
   }
  },
  "split": "none"
 },
 "supervisors": [
  "max_logit"
 ],
 "release": {
  "threshold": {
   "value": -1.5
  }
 },
 "requirements": [
  {
   "id": "R0",
   "check": "miss_rate <= 60%"
  },
  {
   "id": "R1",
   "check": "false_rejection_rate <= 60%"
  },
  {
   "id": "R2",
   "check": "pixel_rejection_rate <= 60%"
  },
  {
   "id": "P0",
   "check": "miou >= 0.3",
   "blocking": "none"
  },
  {
   "id": "P1",
   "check": "pixel_auroc >= 0.3",
   "blocking": "none"
  },
  {
   "id": "P2",
   "check": "pixel_ap >= 0.1",
   "blocking": "none"
  },
  {
   "id": "P3",
   "check": "pixel_fpr95 <= 0.9",
   "blocking": "none"
  },
  {
   "id": "P4",
   "check": "auroc >= 0.5",
   "blocking": "none"
  },
  {
   "id": "S",
   "check": "miss_rate <= 90%",
   "slice": "size"
  }
 ]
}