<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="3" failures="0" errors="1">
  <testsuite name="incomplete" timestamp="2026-12-25T13:52:46" time="0" tests="3" failures="0" errors="1" skipped="0">
    <properties>
      <property name="decision" value="incomplete" />
      <property name="run" value="20261225T135246.912Z-0116dc" />
    </properties>
    <testcase classname="incomplete" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="incomplete" name="SR-1[net-table-score-fog]" time="0">
      <system-out>auroc is 1.0000 (bounds 0.9001 to 1.0000, each at 95% confidence); required &gt;= 0.7; on 100 inliers and 30 outliers.</system-out>
    </testcase>
    <testcase classname="incomplete" name="SR-1[net-table-score-rain]" time="0">
      <error type="error" message="error: auroc is unknown: broken.csv:132: the score of sample `0` of `rain` is blank or NaN for `score` at `table`.">auroc is unknown: broken.csv:132: the score of sample `0` of `rain` is blank or NaN for `score` at `table`.</error>
    </testcase>
  </testsuite>
</testsuites>
