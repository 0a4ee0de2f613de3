# A road-vehicle case on the German Traffic Sign Recognition Benchmark; docs/tutorial.md walks
# through it. GTSRB names the folder that holds Final_Training/. The limits illustrate how a hazard
# analysis is written down; a real item derives its own.
safety_case: 1
title: Traffic-sign classifier with a supervisor for unknown and unreadable signs

context:
  function: >-
    Names a cropped traffic sign as one of 35 types, for a speed assistant and a sign display that
    the driver can override.
  operating_domain: >-
    German roads by day, seen from a forward camera, with signs of at least 15 pixels that a
    separate detector has found and cropped.
  on_reject: >-
    No sign is passed on. The speed assistant keeps the limit from the map and shows it as
    unconfirmed.
  assumptions:
    - GTSRB's recordings represent the camera, the detector's crops and the roads in operation.
    - The eight types held out of training stand for all signs that the classifier does not know.
    - A sign corrupted at severity 5 cannot be read reliably, so accepting one counts as a miss.
    - Frames of one physical sign are dependent, and different signs are independent.

hazards:
  H-1:
    text: >-
      A sign outside the 35 types is named as one of them, and the vehicle brakes or speeds up for
      a rule that does not apply.
    triggering_conditions:
      TC-1: A sign of an unknown type, shaped and coloured like a known one.
      TC-2: A picture of a sign on a lorry or a billboard.
  H-2:
    text: A sign that cannot be read is named anyway, and the vehicle acts on a guess.
    triggering_conditions:
      TC-3: Dense fog or spray takes the contrast away.
      TC-4: Low sun or headlights saturate the sensor.
      TC-5: The crop is underexposed, as at the mouth of a tunnel.
      TC-6: The lens is wet or out of focus.
      TC-7: Foliage, snow or a vehicle hides most of the sign.
      TC-8: High gain or a sensor fault fills the crop with noise.
  H-3:
    text: A readable sign of a known type is named wrongly, and the wrong rule is applied.
  H-4:
    text: Readable signs are rejected so often that the driver switches the function off.

models:
  signs:
    factory: traffic_signs.py:network
    args: {classes: 35}
    checkpoints: ${RUNS:-../../runs}/signs/epoch_*.pt
    log: ${RUNS:-../../runs}/signs/log.csv
    # Only the middle: from two tracks a class, a network would learn their backgrounds.
    input: {resize: 56, size: 32, mean: [0.34, 0.31, 0.32], std: [0.27, 0.26, 0.27]}
    training:
      epochs: 15
      checkpoint_every: 5
      batch_size: 32
      learning_rate: 0.01
      crop_padding: 2
      flip: false     # a mirrored "turn left" is "turn right"
      holdout: 0      # the last epoch ships, so no track is spent on choosing one

data:
  # The layout gives each image its class and its track. `portion` divides the tracks of each
  # class, so no physical sign is on both sides.
  train:
    path: &gtsrb ${GTSRB:-../../data/gtsrb}
    split: train
    classes: &known [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 22,
                     24, 25, 26, 28, 29, 30, 32, 33, 34, 35, 36, 38, 39, 41]
    portion: [0, 0.6]
  in_distribution: {path: *gtsrb, split: train, classes: *known, portion: [0.6, 1]}
  ood:
    # A speed limit, a ban, three warnings, two mandatory signs and an end of restriction.
    unknown_signs:
      {path: *gtsrb, split: train, classes: [5, 16, 23, 27, 31, 37, 40, 42], covers: [TC-1]}
    fog: {corruption: fog, severity: 5, covers: [TC-3]}
    glare: {corruption: glare, severity: 5, covers: [TC-4]}
    low_light: {corruption: low_light, severity: 5, covers: [TC-5]}
    blur: {corruption: blur, severity: 5, covers: [TC-6]}
    occlusion: {corruption: occlusion, severity: 5, covers: [TC-7]}
    sensor_noise: {corruption: sensor_noise, severity: 5, covers: [TC-8]}
  # `explore` reads the tuning tracks. A rejection rate of 10% needs 9 calibration tracks.
  split: {tune: 0.2, calibrate: 0.2, seed: 0}

supervisors:
  baseline: baseline
  mahalanobis: mahalanobis
  knn: {preset: knn, k: 10}    # below the number of frames in one track

# What `safety-case explore` suggests.
release:
  model: signs
  checkpoint: epoch_15
  supervisor: mahalanobis
  threshold: {false_rejection_rate: 0.1}

requirements:
  - id: SR-1
    text: At most 20% of unknown signs shall be accepted.
    check: miss_rate <= 20%
    datasets: [unknown_signs]
    rationale: The map contradicts most wrong limits, so the supervisor is one of two barriers.
    mitigates: [H-1]
  - id: SR-2
    text: Under each adverse condition, at most 10% of unreadable signs shall be accepted.
    check: miss_rate <= 10%
    datasets: [fog, glare, low_light, blur, occlusion, sensor_noise]
    rationale: Such conditions last for many signs in a row, so the limit is tighter than SR-1.
    mitigates: [H-2]
  - id: SR-3
    text: At most 5% of the known signs that are accepted shall be named wrongly.
    check: accepted_error_rate <= 5%
    rationale: Only accepted signs reach the vehicle, so this counts and plain accuracy does not.
    mitigates: [H-3]
  - id: SR-4
    text: At most 20% of readable known signs shall be rejected.
    check: false_rejection_rate <= 20%
    rationale: >-
      A sign is seen in many frames, so single rejections are tolerable. Without this limit,
      rejecting everything would meet SR-1 and SR-2.
    mitigates: [H-4]
  - id: SR-5
    text: No type of sign shall be rejected more than half of the time.
    check: false_rejection_rate <= 50%
    slice: class
    checkpoints: release
    supervisors: [mahalanobis]
    blocking: none
    rationale: An average can hide one type that is never shown. It guides data collection.
    mitigates: [H-4]
  - id: SR-6
    text: Late in training, AUROC on unknown signs shall vary by at most five points.
    check: spread(auroc) <= 0.05
    datasets: [unknown_signs]
    checkpoints: {from_epoch: 10}
    rationale: A result that holds at one checkpoint only would not survive retraining.
    mitigates: [H-1]
