<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="4" failures="0" errors="0">
  <testsuite name="case" timestamp="2026-12-25T22:08:48" time="0" tests="4" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T220848.743Z-fdc160" />
    </properties>
    <testcase classname="case" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="case" name="same[ship-ship-baseline]" time="0">
      <system-out>disagreement_rate is 0.0000 (bounds 0.0000 to 0.0124, each at 95% confidence); required &lt;= 0.08; on 240 inliers: 0 of them. Compared with net / epoch_1 / baseline, sample by sample.</system-out>
    </testcase>
    <testcase classname="case" name="same[ship-ship-baseline-grey]" time="0">
      <system-out>disagreement_rate is 0.0000 (bounds 0.0000 to 0.0165, each at 95% confidence); required &lt;= 0.08; on 180 outliers: 0 of them. Compared with net / epoch_1 / baseline, sample by sample.</system-out>
    </testcase>
    <testcase classname="case" name="drop[ship-ship]" time="0">
      <system-out>drop(accuracy) is 0.0000 (bounds -0.0124 to 0.0124, each at 95% confidence); required &lt;= 0.05; on 240 inliers. Compared with net / epoch_1, sample by sample.</system-out>
    </testcase>
  </testsuite>
</testsuites>
