<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="53" failures="1" errors="0">
  <testsuite name="every_metric" timestamp="2026-12-25T13:52:25" time="0" tests="53" failures="1" errors="0" skipped="13">
    <properties>
      <property name="decision" value="blocked" />
      <property name="run" value="20261225T135225.443Z-761cdb" />
    </properties>
    <testcase classname="every_metric" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="every_metric" name="accuracy[net-epoch_2]" time="0">
      <system-out>accuracy is 0.9056 (bounds 0.8617 to 0.9389, each at 95% confidence); required &gt;= 0.3; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-accuracy[net-epoch_2]" time="0">
      <system-out>drop(accuracy) is 0.0000 (bounds -0.0909 to 0.0909, each at 95% confidence); required &lt;= 0.2; on 180 inliers. Compared with net / epoch_2 of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-accuracy[net]" time="0">
      <system-out>spread(accuracy) over 2 checkpoints is 0.0222 (bounds 0.0000 to 0.1079, each at 95% confidence); required &lt;= 0.2; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="auroc[net-epoch_2-score-fog]" time="0">
      <system-out>auroc is 0.9591 (bounds 0.9174 to 1.0000, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-auroc[net-epoch_2-score-fog]" time="0">
      <system-out>drop(auroc) is 0.0113 (bounds -0.0176 to 0.0402, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-auroc[net-score-fog]" time="0">
      <system-out>spread(auroc) over 2 checkpoints is 0.0021 (bounds 0.0000 to 0.0337, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="aupr_out[net-epoch_2-score-fog]" time="0">
      <system-out>aupr_out is 0.9434 (bounds 0.8327 to 0.9711, each at 95% confidence, approximate); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-aupr_out[net-epoch_2-score-fog]" time="0">
      <system-out>drop(aupr_out) is 0.0152 (bounds -0.1315 to 0.1680, each at 95% confidence, approximate); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-aupr_out[net-score-fog]" time="0">
      <system-out>spread(aupr_out) over 2 checkpoints is 0.0070 (bounds 0.0000 to 0.1710, each at 95% confidence, approximate); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="aupr_in[net-epoch_2-score-fog]" time="0">
      <system-out>aupr_in is 0.9727 (bounds 0.8961 to 0.9872, each at 95% confidence, approximate); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-aupr_in[net-epoch_2-score-fog]" time="0">
      <system-out>drop(aupr_in) is 0.0079 (bounds -0.0984 to 0.1055, each at 95% confidence, approximate); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-aupr_in[net-score-fog]" time="0">
      <system-out>spread(aupr_in) over 2 checkpoints is 0.0010 (bounds 0.0000 to 0.1141, each at 95% confidence, approximate); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="fpr95[net-epoch_2-score-fog]" time="0">
      <failure type="inconclusive" message="inconclusive: fpr95 is 0.1556 (bounds 0.0858 to 0.5245, each at 95% confidence); required &lt;= 0.5; on 180 inliers and 120 outliers. A fresh set of about 140 samples a side would decide it, if the value holds.">fpr95 is 0.1556 (bounds 0.0858 to 0.5245, each at 95% confidence); required &lt;= 0.5; on 180 inliers and 120 outliers. A fresh set of about 140 samples a side would decide it, if the value holds.</failure>
    </testcase>
    <testcase classname="every_metric" name="drop-fpr95[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(fpr95) is 0.0500 (bounds -0.3632 to 0.4902, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 960 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.">drop(fpr95) is 0.0500 (bounds -0.3632 to 0.4902, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 960 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</skipped>
    </testcase>
    <testcase classname="every_metric" name="spread-fpr95[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(fpr95) over 2 checkpoints is 0.0278 (bounds 0.0000 to 0.5873, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,200 samples a side would decide it, if the value holds.">spread(fpr95) over 2 checkpoints is 0.0278 (bounds 0.0000 to 0.5873, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,200 samples a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="every_metric" name="fpr95_id_positive[net-epoch_2-score-fog]" time="0">
      <system-out>fpr95_id_positive is 0.2000 (bounds 0.0861 to 0.4591, each at 95% confidence); required &lt;= 0.5; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-fpr95_id_positive[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(fpr95_id_positive) is 0.0250 (bounds -0.3774 to 0.4387, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 630 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.">drop(fpr95_id_positive) is 0.0250 (bounds -0.3774 to 0.4387, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 630 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</skipped>
    </testcase>
    <testcase classname="every_metric" name="spread-fpr95_id_positive[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(fpr95_id_positive) over 2 checkpoints is 0.0583 (bounds 0.0000 to 0.5185, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,200 samples a side would decide it, if the value holds.">spread(fpr95_id_positive) over 2 checkpoints is 0.0583 (bounds 0.0000 to 0.5185, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,200 samples a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="every_metric" name="cbpl[net-epoch_2-score-fog]" time="0">
      <system-out>cbpl is 0.4972 (bounds 0.3778 to 0.5601, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(cbpl) is 0.0111 (bounds -0.1919 to 0.2036, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 130 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.">drop(cbpl) is 0.0111 (bounds -0.1919 to 0.2036, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 130 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</skipped>
    </testcase>
    <testcase classname="every_metric" name="spread-cbpl[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(cbpl) over 2 checkpoints is 0.0056 (bounds 0.0000 to 0.2261, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 160 samples a side would decide it, if the value holds.">spread(cbpl) over 2 checkpoints is 0.0056 (bounds 0.0000 to 0.2261, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 160 samples a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="every_metric" name="cov10[net-epoch_2-score-fog]" time="0">
      <system-out>cov10 is 0.5125 (bounds 0.4167 to 0.5505, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-cov10[net-epoch_2-score-fog]" time="0">
      <system-out>drop(cov10) is 0.0028 (bounds -0.1314 to 0.1627, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-cov10[net-score-fog]" time="0">
      <system-out>spread(cov10) over 2 checkpoints is 0.0167 (bounds 0.0000 to 0.1658, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="selective_cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: selective_cbpl is 0.0000 (bounds 0.0000 to 0.6321, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers. A fresh set of about 2,000 samples a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">selective_cbpl is 0.0000 (bounds 0.0000 to 0.6321, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers. A fresh set of about 2,000 samples a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="every_metric" name="drop-selective_cbpl[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(selective_cbpl) is 0.0000 (bounds -0.6619 to 0.6713, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,300 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.">drop(selective_cbpl) is 0.0000 (bounds -0.6619 to 0.6713, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,300 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</skipped>
    </testcase>
    <testcase classname="every_metric" name="spread-selective_cbpl[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(selective_cbpl) over 2 checkpoints is 0.3528 (bounds 0.0000 to 0.6619, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 600 samples a side would decide it, if the value holds.">spread(selective_cbpl) over 2 checkpoints is 0.3528 (bounds 0.0000 to 0.6619, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 600 samples a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="every_metric" name="selective_cov10[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: selective_cov10 is 0.0556 (bounds 0.0000 to 0.5722, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers. A fresh set of about 960 samples a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">selective_cov10 is 0.0556 (bounds 0.0000 to 0.5722, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers. A fresh set of about 960 samples a side would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="every_metric" name="drop-selective_cov10[net-epoch_2-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: drop(selective_cov10) is 0.0000 (bounds -0.5950 to 0.5996, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,100 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.">drop(selective_cov10) is 0.0000 (bounds -0.5950 to 0.5996, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 1,100 samples a side would decide it, if the value holds. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</skipped>
    </testcase>
    <testcase classname="every_metric" name="spread-selective_cov10[net-score-fog]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: spread(selective_cov10) over 2 checkpoints is 0.3069 (bounds 0.0000 to 0.6191, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 890 samples a side would decide it, if the value holds.">spread(selective_cov10) over 2 checkpoints is 0.3069 (bounds 0.0000 to 0.6191, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. A fresh set of about 890 samples a side would decide it, if the value holds.</skipped>
    </testcase>
    <testcase classname="every_metric" name="miss_rate[net-epoch_2-score-fog]" time="0">
      <system-out>miss_rate is 0.0333 (bounds 0.0115 to 0.0747, each at 95% confidence); required &lt;= 0.5; on 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-miss_rate[net-epoch_2-score-fog]" time="0">
      <system-out>drop(miss_rate) is 0.0083 (bounds -0.0622 to 0.0780, each at 95% confidence); required &lt;= 0.2; on 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-miss_rate[net-score-fog]" time="0">
      <system-out>spread(miss_rate) over 2 checkpoints is 0.0167 (bounds 0.0000 to 0.0965, each at 95% confidence); required &lt;= 0.2; on 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="false_rejection_rate[net-epoch_2-score]" time="0">
      <system-out>false_rejection_rate is 0.2722 (bounds 0.2180 to 0.3322, each at 95% confidence); required &lt;= 0.5; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-false_rejection_rate[net-epoch_2-score]" time="0">
      <system-out>drop(false_rejection_rate) is 0.0000 (bounds -0.1348 to 0.1348, each at 95% confidence); required &lt;= 0.2; on 180 inliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-false_rejection_rate[net-score]" time="0">
      <system-out>spread(false_rejection_rate) over 2 checkpoints is 0.0500 (bounds 0.0000 to 0.1797, each at 95% confidence); required &lt;= 0.2; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="accepted_error_rate[net-epoch_2-score]" time="0">
      <system-out>accepted_error_rate is 0.1069 (bounds 0.0658 to 0.1620, each at 95% confidence); required &lt;= 0.5; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-accepted_error_rate[net-epoch_2-score]" time="0">
      <system-out>drop(accepted_error_rate) is 0.0000 (bounds -0.1131 to 0.1131, each at 95% confidence); required &lt;= 0.2; on 180 inliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-accepted_error_rate[net-score]" time="0">
      <system-out>spread(accepted_error_rate) over 2 checkpoints is 0.0426 (bounds 0.0000 to 0.1430, each at 95% confidence); required &lt;= 0.2; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="fpr80[net-epoch_2-score-fog]" time="0">
      <system-out>fpr80 is 0.0444 (bounds 0.0157 to 0.1237, each at 95% confidence); required &lt;= 0.5; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-fpr80[net-epoch_2-score-fog]" time="0">
      <system-out>drop(fpr80) is 0.0056 (bounds -0.0970 to 0.1268, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-fpr80[net-score-fog]" time="0">
      <system-out>spread(fpr80) over 2 checkpoints is 0.0167 (bounds 0.0000 to 0.1165, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="cov20[net-epoch_2-score-fog]" time="0">
      <system-out>cov20 is 0.6306 (bounds 0.5910 to 0.6737, each at 95% confidence); required &gt;= 0.3; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-cov20[net-epoch_2-score-fog]" time="0">
      <system-out>drop(cov20) is 0.0111 (bounds -0.0966 to 0.1045, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="spread-cov20[net-score-fog]" time="0">
      <system-out>spread(cov20) over 2 checkpoints is 0.0181 (bounds 0.0000 to 0.1120, each at 95% confidence); required &lt;= 0.2; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="by-class[net-epoch_2-score]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: false_rejection_rate at the worst of 3 slices, class 0, is 0.3276 (bounds 0.2017 to 0.4426, each at 95% confidence); required &lt;= 0.3; on 58 inliers. A fresh set of about 1,240 samples would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.">false_rejection_rate at the worst of 3 slices, class 0, is 0.3276 (bounds 0.2017 to 0.4426, each at 95% confidence); required &lt;= 0.3; on 58 inliers. A fresh set of about 1,240 samples would decide it, if the value holds. Waived until 2999-12-31 by Safety manager: Too few samples.</skipped>
    </testcase>
    <testcase classname="every_metric" name="by-light[net-epoch_1-score-fog]" time="0">
      <system-out>auroc at the worst of 2 slices, light night, is 0.9446 (bounds 0.8293 to 1.0000, each at 99% confidence); required &gt;= 0.7; on 98 inliers and 60 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="by-light[net-epoch_2-score-fog]" time="0">
      <system-out>auroc at the worst of 2 slices, light night, is 0.9488 (bounds 0.8352 to 1.0000, each at 99% confidence); required &gt;= 0.7; on 98 inliers and 60 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-by-light[net-epoch_1-score-fog]" time="0">
      <system-out>drop(miss_rate) at the worst of 2 slices, light night, is 0.0667 (bounds -0.0555 to 0.1620, each at 95% confidence); required &lt;= 0.5; on 60 outliers. Compared with net / epoch_1 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="drop-by-light[net-epoch_2-score-fog]" time="0">
      <system-out>drop(miss_rate) at the worst of 2 slices, light night, is 0.0167 (bounds -0.0989 to 0.1149, each at 95% confidence); required &lt;= 0.5; on 60 outliers. Compared with net / epoch_2 / score of run 20261225T135221.911Z-f98b8d.</system-out>
    </testcase>
    <testcase classname="every_metric" name="estimate[net-epoch_1-score-fog]" time="0">
      <system-out>fpr95 is 0.1833 (point estimate, no bound); required &lt;= 0.9; on 180 inliers and 120 outliers.</system-out>
    </testcase>
    <testcase classname="every_metric" name="estimate[net-epoch_2-score-fog]" time="0">
      <system-out>fpr95 is 0.1556 (point estimate, no bound); required &lt;= 0.9; on 180 inliers and 120 outliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
