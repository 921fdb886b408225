//! What was measured, by name and in the order of first mention.

use git_handoff::base::text::size;

#[derive(Default)]
pub struct Row {
    name: String,
    pub milliseconds: Vec<f64>,
    /// Over SSH, in both directions.
    pub bytes: u64,
    /// The most that any one process held, on any machine.
    pub memory: Option<u64>,
}

impl Row {
    fn median(&self) -> f64 {
        let mut times = self.milliseconds.clone();
        times.sort_by(f64::total_cmp);
        times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
    }
}

#[derive(Default)]
pub struct Table(Vec<Row>);

impl Table {
    pub fn row(&mut self, name: &str) -> &mut Row {
        let place = self.0.iter().position(|row| row.name == name).unwrap_or_else(|| {
            self.0.push(Row { name: name.into(), ..Row::default() });
            self.0.len() - 1
        });
        &mut self.0[place]
    }

    pub fn print(&self) {
        println!("  {:34}{:>10}{:>18}{:>12}{:>13}", "", "median ms", "range", "sent", "peak memory");
        for row in &self.0 {
            let times = || row.milliseconds.iter().copied();
            let range = format!("{:.0} to {:.0}", times().fold(f64::MAX, f64::min), times().fold(0.0, f64::max));
            let [bytes, memory] = [Some(row.bytes).filter(|bytes| *bytes > 0), row.memory];
            let [bytes, memory] = [bytes, memory].map(|amount| amount.map_or("-".into(), size));
            println!("  {:34}{:>10.1}{range:>18}{bytes:>12}{memory:>13}", row.name, row.median());
        }
    }

    pub fn compare(&self, name: &str, other: &str) {
        let [ours, theirs] = [name, other].map(|name| self.0.iter().find(|row| row.name == name).unwrap().median());
        println!("  {name}: {:.2}x the speed of {other} ({:+.1} ms)", theirs / ours, ours - theirs);
    }
}
