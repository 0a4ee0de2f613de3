<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="10" failures="0" errors="0">
  <testsuite name="case" timestamp="2026-12-29T21:45:32" time="0" tests="10" failures="0" errors="0" skipped="1">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261229T214532.538Z-b10a18" />
    </properties>
    <testcase classname="case" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="case" name="R0[net-weights-confidence-odd]" time="0">
      <system-out>miss_rate is 0.5556 (bounds 0.2527 to 0.7392, each at 95% confidence); required &lt;= 0.9; on 25 outliers in 15 groups: 12 of them, each group weighing the same. Some are repeats, so the bounds hold for the 22 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="R1[net-weights-confidence-odd]" time="0">
      <system-out>mistaken_rate is 0.0000 (bounds 0.0000 to 0.2209, each at 95% confidence); required &lt;= 0.9; on 25 outliers in 15 groups: 0 of them, each group weighing the same. Some are repeats, so the bounds hold for the 22 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="R2[net-weights-confidence-odd]" time="0">
      <system-out>unseen_rate is 0.5556 (bounds 0.2527 to 0.7392, each at 95% confidence); required &lt;= 0.9; on 25 outliers in 15 groups: 12 of them, each group weighing the same. Some are repeats, so the bounds hold for the 22 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="R3[net-weights-confidence]" time="0">
      <system-out>recall is 0.6268 (bounds 0.4710 to 0.7599, each at 95% confidence); required &gt;= 0.1; on 51 inliers in 23 groups: 32 of them, each group weighing the same. Some are repeats, so the bounds hold for the 51 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="R4[net-weights-confidence]" time="0">
      <system-out>ghost_rate is 0.0000 (bounds 0.0000 to 0.1221, each at 95% confidence); required &lt;= 0.9; on 24 images: 0 of them. Some are repeats, so the bounds hold for the 23 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="R5[net-weights-confidence]" time="0">
      <system-out>false_rejection_rate is 0.2765 (bounds 0.1536 to 0.4427, each at 95% confidence); required &lt;= 0.9; on 44 inliers in 22 groups: 12 of them, each group weighing the same. Some are repeats, so the bounds hold for the 44 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="P0[net-weights]" time="0">
      <system-out>map is 0.8845 (bounds 0.7105 to 0.9569, each at 95% confidence, approximate); required &gt;= 0.1; on 24 images. Some are repeats, so the bounds hold for the 23 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="P1[net-weights]" time="0">
      <system-out>map50 is 0.8845 (bounds 0.7105 to 0.9569, each at 95% confidence, approximate); required &gt;= 0.1; on 24 images. Some are repeats, so the bounds hold for the 23 that differ.</system-out>
    </testcase>
    <testcase classname="case" name="P2[net-weights-confidence-odd]" time="0">
      <skipped type="inconclusive, not blocking" message="inconclusive, not blocking: auroc is 0.4444 (bounds 0.0720 to 0.9848, each at 95% confidence); required &gt;= 0.5; on 44 inliers in 22 groups and 25 outliers in 15 groups. A fresh set of about 430 groups a side would decide it, if the value holds. Some are repeats, so the bounds hold for the 44 and 22 that differ.">auroc is 0.4444 (bounds 0.0720 to 0.9848, each at 95% confidence); required &gt;= 0.5; on 44 inliers in 22 groups and 25 outliers in 15 groups. A fresh set of about 430 groups a side would decide it, if the value holds. Some are repeats, so the bounds hold for the 44 and 22 that differ.</skipped>
    </testcase>
  </testsuite>
</testsuites>
