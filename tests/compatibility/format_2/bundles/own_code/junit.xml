<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="3" failures="0" errors="0">
  <testsuite name="own_code" timestamp="2026-12-25T16:47:21" time="0" tests="3" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T164721.689Z-c64175" />
    </properties>
    <testcase classname="own_code" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="own_code" name="SR-1[net-weights-own-grey]" time="0">
      <system-out>miss_rate is 0.0000 (bounds 0.0000 to 0.0487, each at 95% confidence); required &lt;= 0.9; on 70 outliers. Some are repeats, so the bounds hold for the 60 that differ.</system-out>
    </testcase>
    <testcase classname="own_code" name="SR-2[net-weights-own]" time="0">
      <system-out>false_rejection_rate is 0.1111 (bounds 0.0615 to 0.1812, each at 95% confidence); required &lt;= 0.6; on 90 inliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
