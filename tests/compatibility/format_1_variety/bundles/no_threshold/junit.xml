<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="2" failures="0" errors="0">
  <testsuite name="no_threshold" timestamp="2026-12-25T13:52:44" time="0" tests="2" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T135244.668Z-74152a" />
    </properties>
    <testcase classname="no_threshold" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="no_threshold" name="SR-1[net-table-score-fog]" time="0">
      <system-out>auroc is 1.0000 (bounds 0.8890 to 1.0000, each at 95% confidence); required &gt;= 0.7; on 80 inliers and 27 outliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
