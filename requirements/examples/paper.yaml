# The study in "Performance Analysis of Out-of-Distribution Detection on Trained Neural Networks".
#
#   safety-case train requirements/examples/paper.yaml              # needs a GPU
#   pytest --safety-requirements requirements/examples/paper.yaml
#
# Data is found in, or downloaded to, $PAPER_DATA, and checkpoints go to $PAPER_RUNS; by default
# both lie beside this file. docs/paper.md says how far the results compare with the paper's.
safety_case: 1
title: Three supervisors on four CIFAR-10 networks, across training

context:
  function: Names the object in a 32 x 32 colour image as one of CIFAR-10's ten classes.
  operating_domain: Photographs of those ten classes.
  on_reject: The image is reported as unknown, and no class is passed on.
  assumptions:
    - CIFAR-10's test set stands for the inputs in operation.
    - Half of all inputs are outliers, as the paper's coverage metrics assume.

hazards:
  H-1:
    text: An image from outside the ten classes is given one of them.
    triggering_conditions:
      TC-1: A photograph of another kind of object.
      TC-2: A crop of house numbers.
      TC-3: Noise in place of an image.
  H-2:
    text: So many valid images are rejected that the classifier is of no use.

models:
  vgg16:
    factory: vgg16
    checkpoints: "${PAPER_RUNS:-runs}/vgg16/*.pt"
    log: "${PAPER_RUNS:-runs}/vgg16/log.csv"
    input: &cifar {size: 32, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
    # The other defaults are the paper's recipe. Like the paper, this learns from all 50,000
    # images and keeps as `best` the epoch with the highest training accuracy.
    training: &recipe {epochs: 200, holdout: 0}
  densenet121:
    factory: densenet121
    checkpoints: "${PAPER_RUNS:-runs}/densenet121/*.pt"
    log: "${PAPER_RUNS:-runs}/densenet121/log.csv"
    input: *cifar
    training: *recipe
  wrn-28-10:
    factory: wrn-28-10
    checkpoints: "${PAPER_RUNS:-runs}/wrn-28-10/*.pt"
    log: "${PAPER_RUNS:-runs}/wrn-28-10/log.csv"
    input: *cifar
    training: *recipe
  wrn-40-10:
    factory: wrn-40-10
    checkpoints: "${PAPER_RUNS:-runs}/wrn-40-10/*.pt"
    log: "${PAPER_RUNS:-runs}/wrn-40-10/log.csv"
    input: *cifar
    training: *recipe

data:
  train: {download: cifar10, split: train, path: "${PAPER_DATA:-data}"}
  in_distribution: {download: cifar10, split: test, path: "${PAPER_DATA:-data}"}
  ood:
    tiny_imagenet:
      {download: tiny_imagenet, split: val, path: "${PAPER_DATA:-data}", covers: [TC-1]}
    svhn: {download: svhn, split: train, limit: 10000, path: "${PAPER_DATA:-data}", covers: [TC-2]}
    # The paper names torchvision's FakeData, but describes what `gaussian_noise` draws.
    fake_data: {generator: fake_data, count: 10000, seed: 0, covers: [TC-3]}
  # The paper tunes on the images that it evaluates on, so the built-in `independence` check fails
  # and nothing is released. Remove this line for figures that could carry a release.
  split: none

supervisors:
  baseline: baseline
  odin:
    method: odin
    temperature: [50, 100, 200, 500, 700, 1000, 1500, 2000]
    epsilon: {from: 0, to: 0.004, steps: 21}
    search: exhaustive
  openmax:
    method: openmax
    tail: [5, 10, 20, 50, 100]
    alpha: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

# The paper ships nothing and sets no limits. This candidate and these limits are examples.
release:
  model: densenet121
  checkpoint: best  # Under `split: none`, the most accurate on the test set, as in Table I.
  supervisor: odin

requirements:
  - id: SR-1
    text: The classifier shall name at least 90% of valid images rightly.
    check: accuracy >= 90%
    mitigates: [H-2]
  - id: SR-2
    text: An outlier shall score above a valid image in at least 85% of pairs.
    check: auroc >= 85%
    mitigates: [H-1]
  - id: SR-3
    text: Catching 95% of outliers shall cost at most 60% of valid images.
    check: fpr95 <= 60%
    mitigates: [H-1, H-2]
  - id: SR-4
    text: With no more errors than on valid images alone, 40% of all inputs shall be accepted.
    check: cbpl >= 40%
    mitigates: [H-2]
  - id: SR-5
    text: With errors on at most 10% of all inputs, 45% of them shall be accepted.
    check: cov10 >= 45%
    mitigates: [H-2]

published:
  source: >-
    Table I of Henriksson, Berger, Borg, Tornberg, Sathyamoorthy and Englund, "Performance Analysis
    of Out-of-Distribution Detection on Trained Neural Networks" (2021)
  note: >-
    Each row is for the paper's checkpoint with the highest test accuracy. Only the baseline's
    figures compare strictly: the authors' code steps ODIN the other way and scores OpenMax from
    raw logits. The paper's noise was not seeded.
  figures:
    - {model: densenet121, dataset: tiny_imagenet, supervisor: odin,
       auroc: 87.39%, fpr95: 55.75%, cbpl: 43.34%, cov10: 49.25%}
    - {model: densenet121, dataset: tiny_imagenet, supervisor: openmax,
       auroc: 84.80%, fpr95: 67.07%, cbpl: 32.52%, cov10: 48.34%}
    - {model: densenet121, dataset: tiny_imagenet, supervisor: baseline,
       auroc: 86.68%, fpr95: 57.22%, cbpl: 37.98%, cov10: 50.14%}
    - {model: densenet121, dataset: svhn, supervisor: odin,
       auroc: 97.23%, fpr95: 10.37%, cbpl: 51.95%, cov10: 55.16%}
    - {model: densenet121, dataset: svhn, supervisor: openmax,
       auroc: 93.19%, fpr95: 12.03%, cbpl: 49.25%, cov10: 54.13%}
    - {model: densenet121, dataset: svhn, supervisor: baseline,
       auroc: 95.34%, fpr95: 12.83%, cbpl: 49.54%, cov10: 55.37%}
    - {model: densenet121, dataset: fake_data, supervisor: odin,
       auroc: 95.45%, fpr95: 7.68%, cbpl: 51.75%, cov10: 54.79%}
    - {model: densenet121, dataset: fake_data, supervisor: openmax,
       auroc: 95.23%, fpr95: 9.54%, cbpl: 45.23%, cov10: 45.23%}
    - {model: densenet121, dataset: fake_data, supervisor: baseline,
       auroc: 99.00%, fpr95: 3.28%, cbpl: 51.93%, cov10: 56.96%}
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
    - {model: wrn-28-10, dataset: tiny_imagenet, supervisor: odin,
       auroc: 89.07%, fpr95: 48.07%, cbpl: 43.65%, cov10: 50.97%}
    - {model: wrn-28-10, dataset: tiny_imagenet, supervisor: openmax,
       auroc: 87.47%, fpr95: 51.78%, cbpl: 39.97%, cov10: 50.72%}
    - {model: wrn-28-10, dataset: tiny_imagenet, supervisor: baseline,
       auroc: 87.64%, fpr95: 46.33%, cbpl: 41.70%, cov10: 50.68%}
    - {model: wrn-28-10, dataset: svhn, supervisor: odin,
       auroc: 83.50%, fpr95: 41.59%, cbpl: 40.96%, cov10: 46.97%}
    - {model: wrn-28-10, dataset: svhn, supervisor: openmax,
       auroc: 84.38%, fpr95: 43.28%, cbpl: 38.68%, cov10: 47.38%}
    - {model: wrn-28-10, dataset: svhn, supervisor: baseline,
       auroc: 88.82%, fpr95: 26.74%, cbpl: 44.70%, cov10: 51.05%}
    - {model: wrn-28-10, dataset: fake_data, supervisor: odin,
       auroc: 99.77%, fpr95: 0.54%, cbpl: 52.90%, cov10: 56.66%}
    - {model: wrn-28-10, dataset: fake_data, supervisor: openmax,
       auroc: 95.56%, fpr95: 8.47%, cbpl: 48.14%, cov10: 48.14%}
    - {model: wrn-28-10, dataset: fake_data, supervisor: baseline,
       auroc: 97.71%, fpr95: 3.95%, cbpl: 51.77%, cov10: 56.51%}
    - {model: wrn-40-10, dataset: tiny_imagenet, supervisor: odin,
       auroc: 87.79%, fpr95: 62.87%, cbpl: 43.28%, cov10: 50.58%}
    - {model: wrn-40-10, dataset: tiny_imagenet, supervisor: openmax,
       auroc: 85.39%, fpr95: 70.66%, cbpl: 33.99%, cov10: 49.23%}
    - {model: wrn-40-10, dataset: tiny_imagenet, supervisor: baseline,
       auroc: 86.48%, fpr95: 58.10%, cbpl: 39.48%, cov10: 50.32%}
    - {model: wrn-40-10, dataset: svhn, supervisor: odin,
       auroc: 89.35%, fpr95: 34.37%, cbpl: 46.15%, cov10: 50.97%}
    - {model: wrn-40-10, dataset: svhn, supervisor: openmax,
       auroc: 86.46%, fpr95: 49.24%, cbpl: 39.83%, cov10: 49.85%}
    - {model: wrn-40-10, dataset: svhn, supervisor: baseline,
       auroc: 89.54%, fpr95: 27.96%, cbpl: 44.90%, cov10: 51.74%}
    - {model: wrn-40-10, dataset: fake_data, supervisor: odin,
       auroc: 83.53%, fpr95: 26.71%, cbpl: 45.15%, cov10: 49.08%}
    - {model: wrn-40-10, dataset: fake_data, supervisor: openmax,
       auroc: 87.51%, fpr95: 19.74%, cbpl: 46.27%, cov10: 51.84%}
    - {model: wrn-40-10, dataset: fake_data, supervisor: baseline,
       auroc: 83.81%, fpr95: 23.51%, cbpl: 44.65%, cov10: 49.95%}
