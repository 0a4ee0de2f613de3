# requirements/examples/paper.yaml, cut down to minutes on one CPU core. See docs/paper.md.
safety_case: 1
title: The paper's study, shortened

models:
  vgg16:
    factory: vgg16
    checkpoints: ${PAPER_RUNS}/vgg16/*.pt
    log: ${PAPER_RUNS}/vgg16/log.csv
    input: &cifar {size: 32, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
    # So few steps need smaller batches and a lower rate than the paper's.
    training: {epochs: 4, checkpoint_every: 2, batch_size: 32, learning_rate: 0.005, drop_after: 3}
  resnet-8:
    factory: resnet-8
    checkpoints: ${PAPER_RUNS}/resnet-8/*.pt
    log: ${PAPER_RUNS}/resnet-8/log.csv
    input: *cifar
    training: {epochs: 24, checkpoint_every: 4}

data:
  train: {path: "${SAFETY_CASE_TEST_DATA}/data/cifar10_train_10k.npz", limit: 2000}
  in_distribution: {path: "${SAFETY_CASE_TEST_DATA}/data/cifar10_test.npz", limit: 250}
  ood:
    tiny_imagenet: {path: "${SAFETY_CASE_TEST_DATA}/data/tiny-imagenet-200/val/images", limit: 250}
    svhn: {path: "${SAFETY_CASE_TEST_DATA}/data/svhn_test_10k.npz", limit: 250}
    fake_data: {generator: fake_data, count: 250, seed: 0}
  split: none

supervisors: [baseline, odin, openmax]

release: {model: resnet-8, checkpoint: last, supervisor: odin}

requirements:
  - {id: SR-1, check: accuracy >= 90%}
  - {id: SR-2, check: auroc >= 85%}
  - {id: SR-3, check: fpr95 <= 60%}
  - {id: SR-4, check: cbpl >= 40%}
  - {id: SR-5, check: cov10 >= 45%}

published:
  source: >-
    Table I of Henriksson, Berger, Borg, Tornberg, Sathyamoorthy and Englund, "Performance Analysis
    of Out-of-Distribution Detection on Trained Neural Networks" (2021)
  note: >-
    Each row is for the paper's checkpoint with the highest test accuracy. Only the baseline's
    figures compare strictly: the authors' code steps ODIN the other way and scores OpenMax from
    raw logits. The paper's noise was not seeded.
  figures:
    - {model: vgg16, dataset: tiny_imagenet, supervisor: odin,
       auroc: 86.46%, fpr95: 61.03%, cbpl: 45.15%, cov10: 49.17%}
    - {model: vgg16, dataset: tiny_imagenet, supervisor: openmax,
       auroc: 83.45%, fpr95: 72.31%, cbpl: 36.73%, cov10: 47.58%}
    - {model: vgg16, dataset: tiny_imagenet, supervisor: baseline,
       auroc: 84.85%, fpr95: 59.69%, cbpl: 41.24%, cov10: 48.35%}
    - {model: vgg16, dataset: svhn, supervisor: odin,
       auroc: 88.18%, fpr95: 45.42%, cbpl: 47.04%, cov10: 50.18%}
    - {model: vgg16, dataset: svhn, supervisor: openmax,
       auroc: 85.37%, fpr95: 66.91%, cbpl: 41.77%, cov10: 49.78%}
    - {model: vgg16, dataset: svhn, supervisor: baseline,
       auroc: 89.26%, fpr95: 31.37%, cbpl: 46.34%, cov10: 51.16%}
    - {model: vgg16, dataset: fake_data, supervisor: odin,
       auroc: 5.51%, fpr95: 99.76%, cbpl: 8.18%, cov10: 10.30%}
    - {model: vgg16, dataset: fake_data, supervisor: openmax,
       auroc: 5.95%, fpr95: 99.63%, cbpl: 7.00%, cov10: 10.44%}
    - {model: vgg16, dataset: fake_data, supervisor: baseline,
       auroc: 32.97%, fpr95: 97.68%, cbpl: 8.86%, cov10: 13.15%}
