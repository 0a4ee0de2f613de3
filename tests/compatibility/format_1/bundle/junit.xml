<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="35" failures="0" errors="0">
  <testsuite name="case" timestamp="2026-12-25T09:46:53" time="0" tests="35" failures="0" errors="0" skipped="4">
    <properties>
      <property name="decision" value="conditional" />
      <property name="run" value="20261225T094653.040Z-358394" />
    </properties>
    <testcase classname="case" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_1-baseline-grey]" time="0">
      <system-out>auroc is 0.7931 (bounds 0.7236 to 0.8627, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_1-knn-grey]" time="0">
      <system-out>auroc is 0.8639 (bounds 0.7964 to 0.9315, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_1-both-grey]" time="0">
      <system-out>auroc is 0.8796 (bounds 0.8156 to 0.9437, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_2-baseline-grey]" time="0">
      <system-out>auroc is 0.9742 (bounds 0.9261 to 1.0000, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_2-knn-grey]" time="0">
      <system-out>auroc is 0.8610 (bounds 0.7930 to 0.9290, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_2-both-grey]" time="0">
      <system-out>auroc is 0.9371 (bounds 0.8813 to 0.9930, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_10-baseline-grey]" time="0">
      <system-out>auroc is 0.8719 (bounds 0.8048 to 0.9390, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_10-knn-grey]" time="0">
      <system-out>auroc is 0.8577 (bounds 0.7889 to 0.9265, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-1[net-epoch_10-both-grey]" time="0">
      <system-out>auroc is 0.8907 (bounds 0.8269 to 0.9545, each at 95% confidence); required &gt;= 0.6; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-2[net-release-both-grey]" time="0">
      <skipped type="fail, waived" message="fail, waived: miss_rate is 0.4625 (bounds 0.3955 to 0.5306, each at 95% confidence); required &lt;= 0.001; on 160 outliers. Waived until 2999-12-31 by Safety manager: Too few samples.">miss_rate is 0.4625 (bounds 0.3955 to 0.5306, each at 95% confidence); required &lt;= 0.001; on 160 outliers. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="case" name="SR-2[net-release-both-fog]" time="0">
      <skipped type="fail, waived" message="fail, waived: miss_rate is 0.6389 (bounds 0.5791 to 0.6938, each at 95% confidence); required &lt;= 0.001; on 180 outliers in 90 groups. Waived until 2999-12-31 by Safety manager: Too few samples.">miss_rate is 0.6389 (bounds 0.5791 to 0.6938, each at 95% confidence); required &lt;= 0.001; on 180 outliers in 90 groups. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_1-baseline]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.0811 (bounds 0.0365 to 0.1555, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_1-knn]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.0811 (bounds 0.0365 to 0.1555, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_1-both]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.1216 (bounds 0.0666 to 0.1988, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_2-baseline]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light day, is 0.0283 (bounds 0.0078 to 0.0780, each at 90% confidence); required &lt;= 0.5; on 106 inliers in 53 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_2-knn]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.1757 (bounds 0.1110 to 0.2543, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_2-both]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.0811 (bounds 0.0365 to 0.1555, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_10-baseline]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.1486 (bounds 0.0837 to 0.2322, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_10-knn]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.1351 (bounds 0.0773 to 0.2129, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-3[net-epoch_10-both]" time="0">
      <system-out>false_rejection_rate at the worst of 2 slices, light night, is 0.1351 (bounds 0.0773 to 0.2129, each at 90% confidence); required &lt;= 0.5; on 74 inliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="case" name="SR-4[net]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(accuracy) over 2 checkpoints is 0.0500 (bounds 0.0000 to 0.1216, each at 95% confidence); required &lt;= 0.05; on 180 inliers in 90 groups. The value is too close to the limit for any practical sample size.">spread(accuracy) over 2 checkpoints is 0.0500 (bounds 0.0000 to 0.1216, each at 95% confidence); required &lt;= 0.05; on 180 inliers in 90 groups. The value is too close to the limit for any practical sample size.</skipped>
    </testcase>
    <testcase classname="case" name="SR-5[net-release-baseline-grey]" time="0">
      <system-out>drop(auroc) is 0.0000 (bounds -0.0333 to 0.0333, each at 95% confidence); required &lt;= 0.1; on 180 inliers in 90 groups and 160 outliers. Compared with net / epoch_2 / baseline of run 20261225T094645.648Z-e79c2c.</system-out>
    </testcase>
    <testcase classname="case" name="SR-5[net-release-knn-grey]" time="0">
      <system-out>drop(auroc) is 0.0000 (bounds -0.0333 to 0.0333, each at 95% confidence); required &lt;= 0.1; on 180 inliers in 90 groups and 160 outliers. Compared with net / epoch_2 / knn of run 20261225T094645.648Z-e79c2c.</system-out>
    </testcase>
    <testcase classname="case" name="SR-5[net-release-both-grey]" time="0">
      <system-out>drop(auroc) is 0.0000 (bounds -0.0333 to 0.0333, each at 95% confidence); required &lt;= 0.1; on 180 inliers in 90 groups and 160 outliers. Compared with net / epoch_2 / both of run 20261225T094645.648Z-e79c2c.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_1-baseline-grey]" time="0">
      <system-out>selective_cov10 is 0.3033 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_1-knn-grey]" time="0">
      <skipped type="fail, not blocking" message="fail, not blocking: selective_cov10 is 0.0033 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.">selective_cov10 is 0.0033 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</skipped>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_1-both-grey]" time="0">
      <system-out>selective_cov10 is 0.1625 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_2-baseline-grey]" time="0">
      <system-out>selective_cov10 is 0.6333 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_2-knn-grey]" time="0">
      <system-out>selective_cov10 is 0.4950 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_2-both-grey]" time="0">
      <system-out>selective_cov10 is 0.6000 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_10-baseline-grey]" time="0">
      <system-out>selective_cov10 is 0.5392 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_10-knn-grey]" time="0">
      <system-out>selective_cov10 is 0.4767 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-6[net-epoch_10-both-grey]" time="0">
      <system-out>selective_cov10 is 0.5442 (point estimate, no bound); required &gt;= 0.01; on 180 inliers in 90 groups and 160 outliers.</system-out>
    </testcase>
    <testcase classname="case" name="SR-7" time="0">
      <system-out>checks.py::test_threshold passed.</system-out>
    </testcase>
  </testsuite>
</testsuites>
