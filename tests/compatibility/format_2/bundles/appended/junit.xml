<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="2" failures="0" errors="0">
  <testsuite name="appended" timestamp="2026-12-25T16:47:29" time="0" tests="2" failures="0" errors="0" skipped="1">
    <properties>
      <property name="decision" value="conditional" />
      <property name="run" value="20261225T164729.137Z-b025cd" />
    </properties>
    <testcase classname="appended" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="appended" name="SR-1[net-table-score-fog]" time="0">
      <skipped type="inconclusive, waived" message="inconclusive, waived: miss_rate is 0.0000 (bounds 0.0000 to 0.1050, each at 95% confidence); required &lt;= 0.05; on 108 outliers. A fresh set of about 59 samples would decide it, if the value holds. Some are repeats, so the bounds hold for the 27 that differ. Waived until 2999-01-01 by Safety manager: Too few outliers.">miss_rate is 0.0000 (bounds 0.0000 to 0.1050, each at 95% confidence); required &lt;= 0.05; on 108 outliers. A fresh set of about 59 samples would decide it, if the value holds. Some are repeats, so the bounds hold for the 27 that differ. Waived until 2999-01-01 by Safety manager: Too few outliers.</skipped>
    </testcase>
  </testsuite>
</testsuites>
