<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="53" failures="3" errors="0">
  <testsuite name="grouped" timestamp="2026-12-25T13:52:35" time="0" tests="53" failures="3" errors="0" skipped="20">
    <properties>
      <property name="decision" value="blocked" />
      <property name="run" value="20261225T135235.058Z-924a69" />
    </properties>
    <testcase classname="grouped" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="grouped" name="accuracy[net-epoch_2]" time="0">
      <system-out>accuracy is 0.8893 (bounds 0.8297 to 0.9245, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-accuracy[net-epoch_2]" time="0">
      <system-out>drop(accuracy) is 0.0000 (bounds -0.1105 to 0.1105, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups. Compared with net / epoch_2 of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-accuracy[net]" time="0">
      <system-out>spread(accuracy) over 2 checkpoints is 0.0437 (bounds 0.0000 to 0.1464, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="auroc[net-epoch_2-score-fog]" time="0">
      <system-out>auroc is 0.9627 (bounds 0.8779 to 1.0000, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-auroc[net-epoch_2-score-fog]" time="0">
      <system-out>drop(auroc) is 0.0112 (bounds -0.0623 to 0.0847, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-auroc[net-score-fog]" time="0">
      <system-out>spread(auroc) over 2 checkpoints is 0.0016 (bounds 0.0000 to 0.0776, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="aupr_out[net-epoch_2-score-fog]" time="0">
      <system-out>aupr_out is 0.9491 (bounds 0.7459 to 0.9763, each at 95% confidence, approximate); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-aupr_out[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(aupr_out) is 0.0151 (bounds -0.2722 to 0.2726, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 84 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(aupr_out) is 0.0151 (bounds -0.2722 to 0.2726, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 84 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-aupr_out[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(aupr_out) over 2 checkpoints is 0.0069 (bounds 0.0000 to 0.2754, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 84 groups a side would decide it, if the value holds.">spread(aupr_out) over 2 checkpoints is 0.0069 (bounds 0.0000 to 0.2754, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 84 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="aupr_in[net-epoch_2-score-fog]" time="0">
      <system-out>aupr_in is 0.9748 (bounds 0.8082 to 0.9889, each at 95% confidence, approximate); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-aupr_in[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(aupr_in) is 0.0079 (bounds -0.1905 to 0.2058, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 46 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(aupr_in) is 0.0079 (bounds -0.1905 to 0.2058, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 46 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-aupr_in[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(aupr_in) over 2 checkpoints is 0.0003 (bounds 0.0000 to 0.2016, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 44 groups a side would decide it, if the value holds.">spread(aupr_in) over 2 checkpoints is 0.0003 (bounds 0.0000 to 0.2016, each at 95% confidence, approximate); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 44 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="fpr95[net-epoch_2-score-fog]" time="0">
      <failure type="inconclusive" message="inconclusive: fpr95 is 0.1612 (bounds 0.0641 to 1.0000, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 180 groups a side would decide it, if the value holds.">fpr95 is 0.1612 (bounds 0.0641 to 1.0000, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 180 groups a side would decide it, if the value holds.</failure>
    </testcase>
    <testcase classname="grouped" name="drop-fpr95[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(fpr95) is 0.0519 (bounds -0.9447 to 0.9568, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,500 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(fpr95) is 0.0519 (bounds -0.9447 to 0.9568, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,500 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-fpr95[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(fpr95) over 2 checkpoints is 0.0246 (bounds 0.0000 to 0.9508, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,100 groups a side would decide it, if the value holds.">spread(fpr95) over 2 checkpoints is 0.0246 (bounds 0.0000 to 0.9508, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,100 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="fpr95_id_positive[net-epoch_2-score-fog]" time="0">
      <failure type="inconclusive" message="inconclusive: fpr95_id_positive is 0.1938 (bounds 0.0686 to 1.0000, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 86 groups a side would decide it, if the value holds.">fpr95_id_positive is 0.1938 (bounds 0.0686 to 1.0000, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 86 groups a side would decide it, if the value holds.</failure>
    </testcase>
    <testcase classname="grouped" name="drop-fpr95_id_positive[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(fpr95_id_positive) is 0.0310 (bounds -0.9430 to 0.9618, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,200 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(fpr95_id_positive) is 0.0310 (bounds -0.9430 to 0.9618, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,200 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-fpr95_id_positive[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(fpr95_id_positive) over 2 checkpoints is 0.0659 (bounds 0.0000 to 0.9519, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,700 groups a side would decide it, if the value holds.">spread(fpr95_id_positive) over 2 checkpoints is 0.0659 (bounds 0.0000 to 0.9519, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,700 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="cbpl[net-epoch_2-score-fog]" time="0">
      <system-out>cbpl is 0.5146 (bounds 0.3240 to 0.6190, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(cbpl) is 0.0055 (bounds -0.3652 to 0.4092, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 160 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(cbpl) is 0.0055 (bounds -0.3652 to 0.4092, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 160 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-cbpl[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(cbpl) over 2 checkpoints is 0.0190 (bounds 0.0000 to 0.6380, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 430 groups a side would decide it, if the value holds.">spread(cbpl) over 2 checkpoints is 0.0190 (bounds 0.0000 to 0.6380, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 430 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="cov10[net-epoch_2-score-fog]" time="0">
      <failure type="inconclusive" message="inconclusive: cov10 is 0.4919 (bounds 0.2890 to 0.5649, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 47 groups a side would decide it, if the value holds.">cov10 is 0.4919 (bounds 0.2890 to 0.5649, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 47 groups a side would decide it, if the value holds.</failure>
    </testcase>
    <testcase classname="grouped" name="drop-cov10[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(cov10) is 0.0150 (bounds -0.3046 to 0.3625, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 130 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(cov10) is 0.0150 (bounds -0.3046 to 0.3625, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 130 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-cov10[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(cov10) over 2 checkpoints is 0.0449 (bounds 0.0000 to 0.3806, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 170 groups a side would decide it, if the value holds.">spread(cov10) over 2 checkpoints is 0.0449 (bounds 0.0000 to 0.3806, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 170 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="selective_cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: selective_cbpl is 0.0505 (bounds 0.0000 to 0.7351, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,400 groups a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">selective_cbpl is 0.0505 (bounds 0.0000 to 0.7351, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 1,400 groups a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="grouped" name="drop-selective_cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(selective_cbpl) is 0.0000 (bounds -0.7856 to 0.7856, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 590 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(selective_cbpl) is 0.0000 (bounds -0.7856 to 0.7856, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 590 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-selective_cbpl[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(selective_cbpl) over 2 checkpoints is 0.3097 (bounds 0.0000 to 0.7856, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 260 groups a side would decide it, if the value holds.">spread(selective_cbpl) over 2 checkpoints is 0.3097 (bounds 0.0000 to 0.7856, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 260 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="selective_cov10[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: selective_cov10 is 0.0000 (bounds 0.0000 to 0.6678, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 350 groups a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">selective_cov10 is 0.0000 (bounds 0.0000 to 0.6678, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 350 groups a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="grouped" name="drop-selective_cov10[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(selective_cov10) is 0.0000 (bounds -0.7005 to 0.7053, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 470 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.">drop(selective_cov10) is 0.0000 (bounds -0.7005 to 0.7053, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 470 groups a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</skipped>
    </testcase>
    <testcase classname="grouped" name="spread-selective_cov10[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(selective_cov10) over 2 checkpoints is 0.4304 (bounds 0.0000 to 0.7266, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 140 groups a side would decide it, if the value holds.">spread(selective_cov10) over 2 checkpoints is 0.4304 (bounds 0.0000 to 0.7266, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 140 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="miss_rate[net-epoch_2-score-fog]" time="0">
      <system-out>miss_rate is 0.0388 (bounds 0.0157 to 0.1111, each at 95% confidence); required &lt;= 0.5; on 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-miss_rate[net-epoch_2-score-fog]" time="0">
      <system-out>drop(miss_rate) is 0.0078 (bounds -0.1036 to 0.1162, each at 95% confidence); required &lt;= 0.2; on 120 outliers in 43 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-miss_rate[net-score-fog]" time="0">
      <system-out>spread(miss_rate) over 2 checkpoints is 0.0155 (bounds 0.0000 to 0.1283, each at 95% confidence); required &lt;= 0.2; on 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="false_rejection_rate[net-epoch_2-score]" time="0">
      <system-out>false_rejection_rate is 0.1940 (bounds 0.1509 to 0.2541, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-false_rejection_rate[net-epoch_2-score]" time="0">
      <system-out>drop(false_rejection_rate) is 0.0000 (bounds -0.1202 to 0.1202, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-false_rejection_rate[net-score]" time="0">
      <system-out>spread(false_rejection_rate) over 2 checkpoints is 0.0082 (bounds 0.0000 to 0.1274, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="accepted_error_rate[net-epoch_2-score]" time="0">
      <system-out>accepted_error_rate is 0.1237 (bounds 0.0818 to 0.1946, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-accepted_error_rate[net-epoch_2-score]" time="0">
      <system-out>drop(accepted_error_rate) is 0.0000 (bounds -0.1312 to 0.1312, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-accepted_error_rate[net-score]" time="0">
      <system-out>spread(accepted_error_rate) over 2 checkpoints is 0.0767 (bounds 0.0000 to 0.1905, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="fpr80[net-epoch_2-score-fog]" time="0">
      <system-out>fpr80 is 0.0369 (bounds 0.0110 to 0.1415, each at 95% confidence); required &lt;= 0.5; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-fpr80[net-epoch_2-score-fog]" time="0">
      <system-out>drop(fpr80) is 0.0055 (bounds -0.1210 to 0.1534, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-fpr80[net-score-fog]" time="0">
      <system-out>spread(fpr80) over 2 checkpoints is 0.0150 (bounds 0.0000 to 0.1375, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="cov20[net-epoch_2-score-fog]" time="0">
      <system-out>cov20 is 0.6277 (bounds 0.5329 to 0.6899, each at 95% confidence); required &gt;= 0.3; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-cov20[net-epoch_2-score-fog]" time="0">
      <system-out>drop(cov20) is 0.0102 (bounds -0.1866 to 0.1973, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="spread-cov20[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(cov20) over 2 checkpoints is 0.0242 (bounds 0.0000 to 0.2116, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 48 groups a side would decide it, if the value holds.">spread(cov20) over 2 checkpoints is 0.0242 (bounds 0.0000 to 0.2116, each at 95% confidence); required &lt;= 0.2; on 179 inliers in 61 groups and 120 outliers in 43 groups. A fresh set of about 48 groups a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="grouped" name="by-class[net-epoch_2-score]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: false_rejection_rate at the worst of 3 slices, class 0, is 0.2373 (bounds 0.1294 to 0.3458, each at 95% confidence); required &lt;= 0.3; on 60 inliers in 59 groups. A fresh set of about 157 groups would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">false_rejection_rate at the worst of 3 slices, class 0, is 0.2373 (bounds 0.1294 to 0.3458, each at 95% confidence); required &lt;= 0.3; on 60 inliers in 59 groups. A fresh set of about 157 groups would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="grouped" name="by-light[net-epoch_1-score-fog]" time="0">
      <system-out>auroc at the worst of 2 slices, light night, is 0.9418 (bounds 0.7738 to 1.0000, each at 99% confidence); required &gt;= 0.7; on 90 inliers in 55 groups and 60 outliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="by-light[net-epoch_2-score-fog]" time="0">
      <system-out>auroc at the worst of 2 slices, light night, is 0.9467 (bounds 0.7822 to 1.0000, each at 99% confidence); required &gt;= 0.7; on 90 inliers in 55 groups and 60 outliers in 37 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-by-light[net-epoch_1-score-fog]" time="0">
      <system-out>drop(miss_rate) at the worst of 2 slices, light night, is 0.0541 (bounds -0.1267 to 0.2074, each at 95% confidence); required &lt;= 0.5; on 60 outliers in 37 groups. Compared with net / epoch_1 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="drop-by-light[net-epoch_2-score-fog]" time="0">
      <system-out>drop(miss_rate) at the worst of 2 slices, light night, is 0.0090 (bounds -0.1691 to 0.1618, each at 95% confidence); required &lt;= 0.5; on 60 outliers in 37 groups. Compared with net / epoch_2 / score of run 20261225T135232.810Z-189352.</system-out>
    </testcase>
    <testcase classname="grouped" name="estimate[net-epoch_1-score-fog]" time="0">
      <system-out>fpr95 is 0.1858 (point estimate, no bound); required &lt;= 0.9; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
    <testcase classname="grouped" name="estimate[net-epoch_2-score-fog]" time="0">
      <system-out>fpr95 is 0.1612 (point estimate, no bound); required &lt;= 0.9; on 179 inliers in 61 groups and 120 outliers in 43 groups.</system-out>
    </testcase>
  </testsuite>
</testsuites>
