<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="3" failures="0" errors="0">
  <testsuite name="odin" timestamp="2026-12-25T16:47:26" time="0" tests="3" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T164726.817Z-37ebfb" />
    </properties>
    <testcase classname="odin" name="independence" time="0">
      <system-out>No image stands in two roles, and no metric that is checked rests on a choice made on the verification data.</system-out>
    </testcase>
    <testcase classname="odin" name="SR-1[net-weights-odin-grey]" time="0">
      <system-out>miss_rate is 0.0000 (bounds 0.0000 to 0.0487, each at 95% confidence); required &lt;= 0.9; on 70 outliers. Some are repeats, so the bounds hold for the 60 that differ.</system-out>
    </testcase>
    <testcase classname="odin" name="SR-2[net-weights-odin]" time="0">
      <system-out>false_rejection_rate is 0.1444 (bounds 0.0876 to 0.2198, each at 95% confidence); required &lt;= 0.6; on 90 inliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
