<?xml version="1.0" encoding="utf-8"?>
<testsuites name="safety-case" tests="8" failures="0" errors="0">
  <testsuite name="looks" timestamp="2026-12-25T22:08:48" time="0" tests="8" failures="0" errors="0" skipped="0">
    <properties>
      <property name="decision" value="release" />
      <property name="run" value="20261225T220848.288Z-a7077d" />
      <property name="H-1.asil" value="B" />
    </properties>
    <testcase classname="looks" name="independence" time="0">
      <system-out>In this run no metric that is checked rests on a choice made on the verification data. A score table has no pixels to compare.</system-out>
    </testcase>
    <testcase classname="looks" name="attempts" time="0">
      <system-out>Look 2 of 2 planned at this verification data; 1 other look (1 blocked). Every blocking bound pays for all 2. That is exact if each candidate was chosen knowing only that the earlier ones were blocked, and a rule of thumb if their reports were read.</system-out>
    </testcase>
    <testcase classname="looks" name="SR-1[net-epoch_1-score]" time="0">
      <system-out>harm_rate is 1e-4/h (bounds 6.37e-5/h to 1.48e-4/h, each at 95% confidence); required &lt;= 3e-4/h. To the upper bound, TC-1 adds 1.48e-4/h (14.79% missed of `near`).</system-out>
    </testcase>
    <testcase classname="looks" name="SR-1[net-epoch_2-score]" time="0">
      <system-out>harm_rate is 7.5e-5/h (bounds 3.94e-5/h to 1.27e-4/h, each at 97.5% confidence); required &lt;= 3e-4/h. To the upper bound, TC-1 adds 1.27e-4/h (12.73% missed of `near`).</system-out>
    </testcase>
    <testcase classname="looks" name="SR-2[net-score-near]" time="0">
      <system-out>spread(fpr95) over 2 checkpoints is 0.0500 (bounds 0.0000 to 0.2338, each at 97.5% confidence); required &lt;= 0.4; on 180 inliers and 160 outliers.</system-out>
    </testcase>
    <testcase classname="looks" name="SR-3[net]" time="0">
      <system-out>spread(accuracy) over 2 checkpoints is 0.0167 (bounds 0.0000 to 0.0691, each at 97.5% confidence); required &lt;= 0.1; on 180 inliers.</system-out>
    </testcase>
    <testcase classname="looks" name="SR-4[net-epoch_1-score-near]" time="0">
      <system-out>selective_cov20 is 0.5743 (bounds 0.4252 to 0.7057, each at 95% confidence); required &gt;= 0.1; on 180 inliers and 160 outliers.</system-out>
    </testcase>
    <testcase classname="looks" name="SR-4[net-epoch_2-score-near]" time="0">
      <system-out>selective_cov20 is 0.5764 (bounds 0.4682 to 0.7155, each at 97.5% confidence); required &gt;= 0.1; on 180 inliers and 160 outliers.</system-out>
    </testcase>
  </testsuite>
</testsuites>
