//! cyclictest's output: its status lines, `--histogram`, `--verbose` and `--json`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::{Counts, Results, SEVERAL_RUNS, Series, Unclear};
use crate::stream::MAX_CPUS;

/// The most bytes of JSON.
const MAX_JSON_SIZE: usize = 64 << 20;
/// A usual latency this long suggests that nanoseconds were taken for microseconds.
const SUSPECT_NS: i64 = 500_000;

static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    let status = concat!(
        r"^T: *([0-9]+) \( *([0-9]+)\) P: *[0-9]+ I: *([0-9]+) C: *([0-9]+) ",
        r"Min: *(-?[0-9]+) Act: *-?[0-9]+ Avg:( *(-?[0-9]+)) Max: *(-?[0-9]+)",
    );
    Regex::new(status).expect("a valid pattern")
});

/// The JSON tells where its histogram ends only by the command line.
static HISTOGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r" (-[mqMNrRsSuvx]*[hH] *|--histo[a-z]+[= ])([0-9]+)").expect("a valid pattern")
});

/// What is known of one thread, in the run's own unit.
#[derive(Clone, Default)]
struct Thread {
    tid: Option<i64>,
    cycles: u64,
    interval_us: u64,
    /// Its minimum, mean and maximum.
    figures: [Option<f64>; 3],
    cells: Counts,
    /// The histogram's own sum.
    total: Option<u64>,
    overflows: Option<u64>,
}

#[derive(Default)]
pub struct Output {
    threads: Vec<Thread>,
    /// The histogram's latest row, and how many columns of counts it has.
    row: Option<(i64, usize)>,
    /// How many threads the lines under the histogram tell of.
    summed: Option<usize>,
    /// Whether its figures are nanoseconds, if anything tells.
    is_nanos: Option<bool>,
    kernel: Option<String>,
    /// The lines from a lone `{` on.
    json: String,
}

impl Output {
    pub fn take(&mut self, line: &str) -> Result<(), Unclear> {
        let opens_json =
            line == "{" || (line.starts_with('{') && line.contains("\"file_version\""));
        if (opens_json || !self.json.is_empty()) && self.json.len() < MAX_JSON_SIZE {
            self.json.extend([line, " "]);
        }
        if let Some((label, list)) = line.strip_prefix("# ").and_then(|it| it.split_once(':')) {
            return self.take_list(label, list);
        }
        if !line.starts_with(|first: char| first == 'T' || first.is_ascii_digit()) {
            return Ok(());
        }
        let is_cell = |word: &str| word.len() >= 6 && word.bytes().all(|it| it.is_ascii_digit());
        if line.split_whitespace().all(is_cell) {
            return numbers(line).map_or(Ok(()), |row| self.take_row(&row));
        }
        if let Some((thread, latency)) = sample(line) {
            self.thread(thread)?.cells.add(latency, 1);
        }
        self.take_status(line)
    }

    fn thread(&mut self, index: usize) -> Result<&mut Thread, Unclear> {
        if index > MAX_CPUS as usize {
            return Err("it has too many threads");
        }
        self.threads.resize(self.threads.len().max(index + 1), Thread::default());
        Ok(&mut self.threads[index])
    }

    /// It is printed again and again, so the last one holds.
    fn take_status(&mut self, line: &str) -> Result<(), Unclear> {
        let Some(found) = STATUS.captures(line) else { return Ok(()) };
        let [index, tid, interval, cycles, min, mean, max] =
            [1, 2, 3, 4, 5, 7, 8].map(|group| found[group].parse::<i64>().unwrap_or(i64::MAX));
        // `--nsecs` widens the column of the mean from five to eight.
        self.is_nanos = self.is_nanos.or(match (found[6].len(), found[6].starts_with(' ')) {
            (8, true) => Some(true),
            (5, _) => Some(false),
            _ => None,
        });
        let thread = self.thread(index as usize)?;
        // The tid is 0 until the thread has started.
        if thread.tid.replace(tid).is_some_and(|was| was != tid && was != 0) {
            return Err(SEVERAL_RUNS);
        }
        (thread.cycles, thread.interval_us) = (cycles as u64, interval as u64);
        thread.figures = [min, mean, max].map(|figure| Some(figure as f64));
        Ok(())
    }

    fn take_row(&mut self, row: &[i64]) -> Result<(), Unclear> {
        let [latency, counts @ ..] = row else { return Ok(()) };
        match self.row {
            None if counts.is_empty() => return Ok(()),
            Some((_, columns)) if columns != counts.len() => {
                return Err(
                    "the histogram's rows differ in length: give them as they were printed",
                );
            }
            Some((before, _)) if before >= *latency => return Err(SEVERAL_RUNS),
            _ => self.row = Some((*latency, counts.len())),
        }
        for (index, &count) in counts.iter().enumerate() {
            self.thread(index)?.cells.add(*latency, count as u64);
        }
        Ok(())
    }

    /// A line under the histogram, with a figure for each thread. `--histofall` adds a column
    /// for all threads to the rows and to some of these lines, but not to the minima.
    fn take_list(&mut self, label: &str, list: &str) -> Result<(), Unclear> {
        let set: fn(&mut Thread, i64) = match label {
            "Total" => |thread, count| thread.total = Some(count as u64),
            "Min Latencies" => |thread, figure| thread.figures[0] = Some(figure as f64),
            "Avg Latencies" => |thread, figure| thread.figures[1] = Some(figure as f64),
            "Max Latencies" => |thread, figure| thread.figures[2] = Some(figure as f64),
            "Histogram Overflows" => |thread, count| thread.overflows = Some(count as u64),
            _ => return Ok(()),
        };
        let Some(list) = numbers(list) else { return Ok(()) };
        if label == "Min Latencies" && self.summed.replace(list.len()).is_some() {
            return Err(SEVERAL_RUNS);
        }
        (list.into_iter().enumerate())
            .try_for_each(|(index, figure)| self.thread(index).map(|thread| set(thread, figure)))
    }

    pub fn finish(mut self) -> Result<Option<Results>, String> {
        if self.json.contains("\"rt_test_version") {
            self.take_json()?;
        }
        self.drop_sum();
        self.threads.retain(|thread| {
            thread.cycles > 0 || thread.cells.total() > 0 || thread.overflows > Some(0)
        });
        if self.threads.iter().any(|it| it.total.is_some_and(|total| total != it.cells.total())) {
            return Err("its histogram does not add up to its total: rows are missing".into());
        }
        let unit_ns = if self.is_nanos == Some(true) { 1 } else { 1000 };
        let limit = self.row.map(|(latency, _)| latency.saturating_add(1));
        let series: Vec<_> = self.threads.iter().map(|it| it.series(unit_ns, limit)).collect();
        let is_suspect = |figure: fn(&Series) -> i64| {
            self.is_nanos.is_none() && series.iter().any(|it| figure(it) >= SUSPECT_NS)
        };
        if is_suspect(|it| it.min_ns) {
            return Err(
                "only `--json` tells whether figures as high are nanoseconds: give that".into()
            );
        }
        let notes = [
            (
                is_suspect(|it| it.mean_ns),
                "Its figures are taken for microseconds. Only `--json` tells of `--nsecs`.",
            ),
            (
                self.row.is_some() && self.threads.iter().any(|it| it.overflows.is_none()),
                "The lines under its histogram are missing, so overflows do not show.",
            ),
        ];
        let duration_us = self.threads.iter().map(|it| it.cycles.saturating_mul(it.interval_us));
        Ok((!series.is_empty()).then(|| Results {
            tool: "cyclictest",
            thread: "cyclictest".into(),
            duration_ns: duration_us.max().unwrap_or(0).saturating_mul(1000),
            kernel: self.kernel,
            series,
            notes: notes.iter().filter(|note| note.0).map(|note| note.1.into()).collect(),
        }))
    }

    fn drop_sum(&mut self) {
        let totals: Vec<_> = self.threads.iter().map(|thread| thread.cells.total()).collect();
        let has_sum = matches!(&totals[..], [own @ .., _, sum] if !own.is_empty()
            && totals[..own.len() + 1].iter().fold(0, |all, &it| it.saturating_add(all)) == *sum);
        let columns = totals.len() - usize::from(has_sum && self.row.is_some());
        self.threads.truncate(self.summed.unwrap_or(columns));
    }

    fn take_json(&mut self) -> Result<(), String> {
        let mut values = serde_json::Deserializer::from_str(&self.json).into_iter::<Json>();
        let json = values.next().transpose();
        let json =
            json.map_err(|error| format!("its JSON is not cyclictest's, or not whole: {error}"))?;
        let Some(json) = json else { return Ok(()) };
        if self.json.matches("\"rt_test_version").count() > 1 {
            return Err(SEVERAL_RUNS.into());
        }
        let thread = |json: JsonThread| {
            let mut cells = Counts::default();
            json.histogram.into_iter().for_each(|(latency, count)| cells.add(latency, count));
            Thread {
                cycles: json.cycles,
                figures: [json.min, json.avg, json.max].map(Some),
                overflows: (cells.total() > 0).then(|| json.cycles.saturating_sub(cells.total())),
                cells,
                ..Thread::default()
            }
        };
        let limit =
            HISTOGRAM.captures(&json.command).and_then(|found| found[2].parse::<i64>().ok());
        *self = Self {
            row: limit.map(|limit| (limit - 1, 0)),
            summed: Some(json.thread.len()),
            threads: json.thread.into_values().map(thread).collect(),
            is_nanos: Some(json.resolution_in_ns != 0),
            kernel: json.sysinfo.map(|system| system.release),
            ..Self::default()
        };
        Ok(())
    }
}

impl Thread {
    /// The histogram ends at `limit`, or where that is not known after its last cell.
    fn series(&self, unit_ns: i64, limit: Option<i64>) -> Series {
        let own = self.cells.figures().unwrap_or_default();
        let [min_ns, mean_ns, max_ns] = [0, 1, 2]
            .map(|at| (self.figures[at].unwrap_or(own[at] as f64) * unit_ns as f64) as i64);
        let mut histogram = Counts::default();
        for (&cell, &count) in &self.cells.0 {
            histogram.add(cell.saturating_mul(unit_ns), count);
        }
        let overflows = self.overflows.unwrap_or(0);
        let overflow_ns = limit.unwrap_or(0).max(own[2].saturating_add(1)).saturating_mul(unit_ns);
        Series {
            count: Some(histogram.total().saturating_add(overflows))
                .filter(|&it| it > 0)
                .unwrap_or(self.cycles),
            min_ns,
            mean_ns,
            max_ns,
            histogram,
            overflows,
            overflow_ns: overflow_ns.max(min_ns).min(max_ns),
            ..Series::default()
        }
    }
}

#[derive(Deserialize)]
struct Json {
    #[serde(default, rename = "cmdline:", alias = "cmdline")]
    command: String,
    #[serde(default)]
    resolution_in_ns: u8,
    sysinfo: Option<System>,
    thread: BTreeMap<u32, JsonThread>,
}

#[derive(Deserialize)]
struct System {
    release: String,
}

#[derive(Deserialize)]
struct JsonThread {
    #[serde(default)]
    histogram: BTreeMap<i64, u64>,
    cycles: u64,
    min: f64,
    avg: f64,
    max: f64,
}

fn numbers(list: &str) -> Option<Vec<i64>> {
    list.split_whitespace().map(|word| word.parse().ok().filter(|&it: &i64| it >= 0)).collect()
}

/// The thread and the latency in a line of `--verbose`, whose columns are eight wide.
fn sample(line: &str) -> Option<(usize, i64)> {
    let (thread, rest) = line.split_once(':')?;
    let (cycle, latency) = rest.split_once(':').filter(|(cycle, _)| cycle.len() >= 8)?;
    cycle.trim().parse::<u64>().ok()?;
    Some((thread.parse().ok()?, latency.split_whitespace().next()?.parse().ok()?))
}
