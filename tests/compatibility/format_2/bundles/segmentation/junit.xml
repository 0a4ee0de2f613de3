<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="10" failures="0" errors="0">
  <testsuite name="case" timestamp="2026-12-29T21:45:31" time="0" tests="10" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261229T214531.141Z-84f71b" />
    </properties>
    <testcase classname="case" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="case" name="R0[net-weights-max_logit-odd]" time="0">
      <system-out>miss_rate is 0.0000 (bounds 0.0000 to 0.3930, each at 95% confidence); required &lt;= 0.6; on 6 outliers in 6 groups: 0 of them, each group weighing the same.</system-out>
    </testcase>
    <testcase classname="case" name="R1[net-weights-max_logit]" time="0">
      <system-out>false_rejection_rate is 0.0000 (bounds 0.0000 to 0.3930, each at 95% confidence); required &lt;= 0.6; on 6 inliers: 0 of them.</system-out>
    </testcase>
    <testcase classname="case" name="R2[net-weights-max_logit]" time="0">
      <system-out>pixel_rejection_rate is 0.0000 (bounds 0.0000 to 0.3930, each at 95% confidence); required &lt;= 0.6; on 6 images in 6 groups.</system-out>
    </testcase>
    <testcase classname="case" name="P0[net-weights]" time="0">
      <system-out>miou is 0.9890 (bounds 0.4944 to 0.9954, each at 95% confidence, approximate); required &gt;= 0.3; on 6 images.</system-out>
    </testcase>
    <testcase classname="case" name="P1[net-weights-max_logit-odd]" time="0">
      <system-out>pixel_auroc is 0.9637 (bounds 0.4777 to 0.9861, each at 95% confidence, approximate); required &gt;= 0.3; on 6 images.</system-out>
    </testcase>
    <testcase classname="case" name="P2[net-weights-max_logit-odd]" time="0">
      <system-out>pixel_ap is 0.8305 (bounds 0.3990 to 0.9320, each at 95% confidence, approximate); required &gt;= 0.1; on 6 images.</system-out>
    </testcase>
    <testcase classname="case" name="P3[net-weights-max_logit-odd]" time="0">
      <system-out>pixel_fpr95 is 0.1427 (bounds 0.0542 to 0.5995, each at 95% confidence, approximate); required &lt;= 0.9; on 6 images.</system-out>
    </testcase>
    <testcase classname="case" name="P4[net-weights-max_logit-odd]" time="0">
      <system-out>auroc is 1.0000 (bounds 0.5007 to 1.0000, each at 95% confidence); required &gt;= 0.5; on 6 inliers and 6 outliers in 6 groups.</system-out>
    </testcase>
    <testcase classname="case" name="S[net-weights-max_logit-odd]" time="0">
      <system-out>miss_rate at the worst of 1 slice, size small, is 0.0000 (bounds 0.0000 to 0.3930, each at 95% confidence); required &lt;= 0.9; on 6 outliers in 6 groups: 0 of them, each group weighing the same.</system-out>
    </testcase>
  </testsuite>
</testsuites>
