<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="2" failures="0" errors="0">
  <testsuite name="appended" timestamp="2026-12-25T13:52:42" time="0" tests="2" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T135242.908Z-e09f6c" />
    </properties>
    <testcase classname="appended" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="appended" name="SR-1[net-table-score-fog]" time="0">
      <system-out>miss_rate is 0.0000 (bounds 0.0000 to 0.0274, each at 95% confidence); required &lt;= 0.05; on 108 outliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
