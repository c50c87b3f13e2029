//! The output of Xenomai's `latency` and of EVL's `latmus`: a table with a line for each second,
//! which they share, and each one's histogram.

use super::{Counts, Results, SEVERAL_RUNS, Series, Unclear, nanos, seconds};

/// The width of a histogram's cells, unless `latency -B` sets another.
const CELL_NS: i64 = 1000;

/// Each mode as the output names it, with its program and its thread.
const MODES: [(&str, &str, &str); 9] = [
    ("periodic user-mode task", "latency", "sampling-*"),
    ("in-kernel periodic task", "latency", "timerbench"),
    ("in-kernel timer handler", "latency", "timerbench's handler"),
    ("user", "latmus", "timer-responder:*"),
    ("kernel", "latmus", "latmus-klat:*"),
    ("irq", "latmus", "latmus's handler"),
    ("sirq", "latmus", "latmus's in-band handler"),
    ("oob-gpio", "latmus", "gpio-responder:*"),
    ("inband-gpio", "latmus", "latmus's in-band responder"),
];

#[derive(Default)]
pub struct Output {
    /// Its place in [`MODES`].
    mode: Option<usize>,
    period_us: u64,
    seconds: u64,
    kernel: Option<String>,
    series: Series,
    /// The least and the greatest latency so far.
    extremes: [Option<i64>; 2],
    mean_ns: Option<i64>,
    has_summary: bool,
    /// The histogram of `latency -h`, which has its cells' numbers and not their width.
    cells: Counts,
    plot: Option<Plot>,
}

/// A histogram for gnuplot.
#[derive(Default)]
struct Plot {
    /// `latency` gives each cell's middle, after a row with the first one's start.
    has_middles: bool,
    start_ns: Option<i64>,
    cell_ns: Option<i64>,
    cells: Counts,
}

impl Plot {
    fn take(&mut self, line: &str) -> Option<()> {
        let (latency, count) = line.split_once([' ', '\t'])?;
        let (ns, count) =
            (nanos(latency.trim_end_matches('+'))?, count.trim().parse::<u64>().ok()?);
        if !self.has_middles {
            self.cells.add(ns, count);
        } else if let Some(start_ns) = self.start_ns {
            let cell_ns =
                *self.cell_ns.get_or_insert(ns.saturating_sub(start_ns).saturating_mul(2));
            // Each count is one too high, for a logarithmic scale.
            self.cells.add(ns.saturating_sub(cell_ns / 2), count.saturating_sub(1));
        } else {
            self.start_ns = Some(ns);
        }
        Some(())
    }
}

impl Output {
    pub fn take(&mut self, line: &str) -> Result<(), Unclear> {
        let is_new_run = line.starts_with("RTD|") || line.starts_with("RTS|");
        if is_new_run && self.has_summary {
            return Err(SEVERAL_RUNS);
        }
        let _ = match line.split_once('|') {
            Some(("RTT", title)) => self.take_title(title),
            Some(("RTD", columns)) => self.take_second(columns),
            Some(("RTS", columns)) => self.take_summary(columns).map(|()| self.has_summary = true),
            Some(("HSD", columns)) => self.take_cell(columns),
            _ => match line.strip_prefix(['#', '=']) {
                Some(remark) => self.take_remark(remark.trim_start_matches(['=', ' '])),
                None => self.plot.as_mut().and_then(|plot| plot.take(line)),
            },
        };
        Ok(())
    }

    /// `00:00:01  (user, 1000 us period, priority 98, CPU1)`
    fn take_title(&mut self, title: &str) -> Option<()> {
        let (elapsed, rest) = title.split_once('(')?;
        let (mode, rest) = rest.split_once(", ")?;
        self.period_us = rest.split_once(" us period")?.0.parse().ok()?;
        self.seconds = self.seconds.max(seconds(elapsed)?);
        self.take_mode(mode)
    }

    fn take_mode(&mut self, mode: &str) -> Option<()> {
        self.mode = Some(MODES.iter().position(|known| known.0 == mode)?);
        Some(())
    }

    /// One second's least, mean and greatest; then the run's counts, its best and its worst.
    fn take_second(&mut self, columns: &str) -> Option<()> {
        let columns: Vec<_> = columns.split('|').collect();
        let [_, mean, max, counts @ .., best, worst] = &columns[..] else { return None };
        let [mean, max, best, worst] = [mean, max, best, worst].map(|it| figure(it));
        let (mean, max, extremes) = (mean?, max?, [Some(best?), Some(worst?)]);
        self.series.second_means.add(mean, 1);
        self.series.second_maxima.add(max, 1);
        self.extremes = extremes;
        self.take_counts(counts)
    }

    /// The run's least, mean and greatest, its counts, and its length where that is not empty.
    fn take_summary(&mut self, columns: &str) -> Option<()> {
        let columns: Vec<_> = columns.split('|').collect();
        let [min, mean, max, counts @ .., length] = &columns[..] else { return None };
        (self.extremes, self.mean_ns) = ([Some(figure(min)?), Some(figure(max)?)], figure(mean));
        self.seconds = length.split('/').next().and_then(seconds).unwrap_or(self.seconds);
        self.take_counts(counts)
    }

    /// Before Xenomai 2.5 there is no column for mode switches.
    fn take_counts(&mut self, counts: &[&str]) -> Option<()> {
        let count = |at: usize| counts.get(at)?.trim().parse().ok();
        (self.series.overruns, self.series.mode_switches) = (count(0)?, count(1).unwrap_or(0));
        Some(())
    }

    /// `avg|   3 -  4 |   1200`. That histogram has every sample; `min` and `max` have one a second.
    fn take_cell(&mut self, columns: &str) -> Option<()> {
        let (range, count) = columns.trim_start().strip_prefix("avg|")?.split_once('|')?;
        self.cells.add(nanos(range.split_once('-')?.0)?, count.trim().parse().ok()?);
        Some(())
    }

    /// A line over the table, or a comment in a file for gnuplot.
    fn take_remark(&mut self, remark: &str) -> Option<()> {
        let word = |text: &str| text.split(' ').next().map(str::to_owned);
        if let Some(release) = remark.strip_prefix("Linux version ") {
            self.kernel = word(release);
        } else if remark.starts_with("----lat min|") {
            self.plot.get_or_insert(Plot { has_middles: true, ..Plot::default() });
        } else if let Some((label, value)) = remark.split_once(": ") {
            match label {
                "Test mode" | "context" => self.take_mode(value)?,
                "Sampling period" | "sampling period" => {
                    self.period_us = word(value)?.parse().ok()?
                }
                "duration (hhmmss)" => self.seconds = seconds(value)?,
                "OVERRUNS" => self.series.overruns = value.parse().ok()?,
                "IN-BAND SWITCHES" => self.series.mode_switches = value.parse().ok()?,
                "min latency" => self.extremes[0] = nanos(value),
                "avg latency" => self.mean_ns = nanos(value),
                "max latency" => {
                    self.extremes[1] = nanos(value);
                    self.plot.get_or_insert_default();
                }
                "sample count" => self.series.count = value.parse().ok()?,
                _ => {}
            }
        } else if self.plot.is_some() {
            self.take_summary(remark)?;
        } else {
            self.take_title(remark)?;
        }
        Some(())
    }

    pub fn finish(mut self) -> Option<Results> {
        let [min_ns, max_ns] = [self.extremes[0]?, self.extremes[1]?];
        let mean_ns = self.mean_ns.or(self.series.second_means.figures().map(|it| it[1]))?;
        let seconds = self.seconds.max(self.series.second_maxima.total());
        let mut series = Series { min_ns, mean_ns, max_ns, ..std::mem::take(&mut self.series) };
        let is_latmus = self.plot.as_ref().is_some_and(|plot| !plot.has_middles);
        let (cells, cell_ns) = match self.plot.filter(|plot| plot.cells.total() > 0) {
            Some(plot) => (plot.cells, plot.cell_ns.unwrap_or(CELL_NS)),
            None => (self.cells, CELL_NS),
        };
        let mut notes = Vec::new();
        if cells.total() > 0 && !series.take_histogram(cells, cell_ns) {
            notes.push(
                "Its histogram is left out, as it does not fit its other figures: rows are \
                 missing, or `-B` has set a width that only the file of `-g` tells.",
            );
        } else if min_ns < 0 && series.histogram.total() > 0 {
            notes.push("Its histogram counts an early wake-up as one that is late by as much.");
        }
        if series.count == 0 {
            series.count =
                seconds.saturating_mul(1_000_000).checked_div(self.period_us).unwrap_or(0);
        }
        let (_, tool, thread) = MODES[self.mode.unwrap_or(if is_latmus { 3 } else { 0 })];
        Some(Results {
            tool,
            thread: thread.into(),
            kernel: self.kernel,
            duration_ns: seconds.saturating_mul(1_000_000_000),
            series: vec![series],
            notes: notes.into_iter().map(Into::into).collect(),
        })
    }
}

impl Series {
    /// Takes a histogram of absolute values, whose last cell also holds all that lies beyond it.
    /// Says whether it fits the minimum, the mean and the maximum.
    fn take_histogram(&mut self, mut cells: Counts, cell_ns: i64) -> bool {
        let Some([first_ns, mean_ns, last_ns]) = cells.figures() else { return false };
        let (count, in_last) = (cells.total(), cells.0[&last_ns]);
        // A cell's start is kept to a thousandth.
        let cell_ns = cell_ns.saturating_add(last_ns / 1000);
        let overflows = self.max_ns.saturating_sub(last_ns) > cell_ns;
        let beyond_ns = self.max_ns.saturating_sub(last_ns).max(0) as f64 * in_last as f64;
        let most_ns = mean_ns as f64 + cell_ns as f64 + beyond_ns / count as f64;
        let fits = self.mean_ns as f64 <= most_ns
            && last_ns <= self.max_ns.max(self.min_ns.saturating_neg())
            && (self.min_ns < 0
                || first_ns == last_ns
                || self.min_ns.abs_diff(first_ns) <= cell_ns as u64);
        if fits && overflows {
            cells.0.remove(&last_ns);
            (self.overflows, self.overflow_ns) = (in_last, last_ns);
        }
        if fits {
            (self.histogram, self.count) = (cells, count);
        }
        fits
    }
}

/// A latency in microseconds. The first releases printed whole nanoseconds.
fn figure(text: &str) -> Option<i64> {
    if text.contains('.') { nanos(text) } else { text.trim().parse().ok() }
}
