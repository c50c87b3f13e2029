//! Two emulated boards as places of a real labgrid coordinator and exporter, on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;

use super::{Ended, Lab};
use crate::board::Board;
use crate::link::rig::{Running, wait_until};
use crate::link::ser2net;
use crate::program::{root, succeed};

const PACKAGE: &str = "labgrid==26.0.1";
const PLACES: [&str; 2] = ["left", "right"];

/// The folder with labgrid's modules and its `bin`, which is downloaded once.
fn installed() -> PathBuf {
    let folder = root().join("target/cache").join(PACKAGE);
    if !folder.exists() {
        let work = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
        let pip =
            ["-m", "pip", "install", "--quiet", "--no-compile", "--target", "labgrid", PACKAGE];
        succeed(Command::new("python3").args(pip).current_dir(&work));
        fs::rename(work.path().join("labgrid"), &folder).unwrap();
    }
    folder
}

/// Serves labgrid's `simplerest` power switch, which stops and resumes the emulators. It notes
/// each request, as in `left 1`.
fn power_switch(monitors: [PathBuf; 2], log: Arc<Mutex<Vec<String>>>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let words: Vec<_> = head[0].split([' ', '/']).collect();
            let (index, state): (usize, _) = (words[2].parse().unwrap(), words[3]);
            fs::write(&monitors[index], if state == "1" { "cont\n" } else { "stop\n" }).unwrap();
            log.lock().unwrap().push(format!("{} {state}", PLACES[index]));
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        }
    });
    address
}

/// A coordinator and an exporter, with a lab's folder.
struct Farm {
    /// First, so that they end before their folder goes.
    servers: Vec<Running>,
    lab: Lab,
    coordinator: String,
    switched: Arc<Mutex<Vec<String>>>,
}

impl Farm {
    fn new(boards: &[Board; 2]) -> Self {
        let (lab, switched) = (Lab::new(&[], ""), Arc::default());
        let monitors = boards.each_ref().map(|board| board.file("monitor.in"));
        let switch = power_switch(monitors, Arc::clone(&switched));
        let (mut places, mut exports) = (String::new(), String::new());
        for (index, (place, board)) in PLACES.iter().zip(boards).enumerate() {
            let uart = fs::read_link(board.file("uart")).unwrap();
            exports += &format!(
                "{place}:\n  RawSerialPort: {{port: {uart:?}, speed: 115200}}\n  NetworkPowerPort: \
                 {{model: simplerest, host: 'http://{switch}/{{index}}/{{value}}', index: {index}}}\n"
            );
            places +=
                &format!("{place}: {{matches: [{{exporter: '*', group: {place}, cls: '*'}}]}}\n");
        }
        // The exporter would have ser2net listen on every address.
        let ser2net = format!(
            "#!/bin/bash\nexec setpriv --pdeathsig KILL {} \"${{@/,tcp,/,tcp,127.0.0.1,}}\"\n",
            ser2net::PROGRAM
        );
        for (name, text) in
            [("places.yaml", places), ("exports.yaml", exports), ("ser2net", ser2net)]
        {
            fs::write(lab.file(name), text).unwrap();
        }
        fs::set_permissions(lab.file("ser2net"), fs::Permissions::from_mode(0o755)).unwrap();

        let mut farm = Self { lab, coordinator: String::new(), switched, servers: Vec::new() };
        farm.serve("labgrid-coordinator", &["--listen", "127.0.0.1:0"]);
        wait_until("the coordinator", || {
            let said = farm.lab.read("labgrid-coordinator.log");
            let line = said.split_once("listening on ").and_then(|it| it.1.split_once('\n'));
            line.map(|(address, _)| farm.coordinator = address.into()).is_some()
        });
        farm.serve("labgrid-exporter", &["--hostname", "127.0.0.1", "exports.yaml"]);
        wait_until("the exporter", || farm.servers[0].said().contains("right NetworkPowerPort"));
        farm
    }

    fn serve(&mut self, program: &str, args: &[&str]) {
        let log = File::create(self.lab.file(&format!("{program}.log"))).unwrap();
        let mut command = self.equip(Command::new(program));
        self.servers.push(Running::start(command.args(args).stdout(log), self.lab.0.path()));
    }

    fn equip(&self, mut command: Command) -> Command {
        let (labgrid, folder) = (installed(), self.lab.0.path());
        let path = std::env::var("PATH").unwrap();
        command.env("PATH", format!("{}:{}/bin:{path}", folder.display(), labgrid.display()));
        command.env("PYTHONPATH", labgrid).env("PYTHONUNBUFFERED", "1");
        command
            .env("LG_COORDINATOR", &self.coordinator)
            .env_remove("LG_PROXY")
            .env("no_proxy", "*");
        command.current_dir(folder);
        command
    }

    fn client(&self, args: &[&str]) -> String {
        succeed(self.equip(Command::new("labgrid-client")).env("LG_USERNAME", "other").args(args))
    }

    fn night(&self, tables: &str) -> Command {
        self.lab.set(tables);
        self.equip(self.lab.command(&[]))
    }

    /// What the power switch was asked since the last call, sorted by place.
    fn switched(&self) -> Vec<String> {
        let mut requests = std::mem::take(&mut *self.switched.lock().unwrap());
        requests.sort_by_key(|request| request.starts_with(PLACES[1]));
        requests
    }

    /// Whether the coordinator has seen as many places released as acquired.
    fn is_free(&self) -> bool {
        let said = self.lab.read("labgrid-coordinator.log");
        said.matches("place acquired").count() == said.matches("place released").count()
    }
}

const WORKLOAD: &str = "[workload.loop]\ncommand = 'rt-loop -l 0 -p 50000'\n\
    events = 'sched_switch,sched_waking,hrtimer_start,hrtimer_expire_*'\n";

fn both_boards_are_powered_reached_and_given_back(farm: &Farm) {
    let boards = "[board.a]\nplace = 'left'\ndeploy = false\nclean_up = 'echo $LG_PLACE >cleaned'\n\
        [board.b]\nplace = 'right'\ndeploy = false\nprofile = 'virtual-x86_64'\n";
    let ended = Ended::of(&mut farm.night(&format!("{boards}{WORKLOAD}duration = '2s'")));
    for run in [0, 1].map(|index| farm.lab.result(index)) {
        // Whether a run passes depends on how often this machine stalls the emulator.
        let has_servo = run["threads"].as_array().unwrap().iter().any(|it| it["name"] == "servo");
        assert!(has_servo && run["verdict"] != "error", "{}", ended.text);
    }
    assert_eq!(farm.switched(), ["left 1", "left 0", "right 1", "right 0"]);
    assert_eq!(farm.lab.read("cleaned"), "left\n");
    assert!(farm.is_free());
}

fn an_error_releases_a_place_and_another_user_keeps_theirs(farm: &Farm) {
    farm.client(&["-p", "right", "acquire"]);
    let boards = "[board.a]\nplace = 'left'\nprepare = 'false'\n\
        [board.b]\nplace = 'right'\nprepare = 'touch trespassed'\nclean_up = 'touch trespassed'\n";
    let ended = Ended::of(&mut farm.night(&format!("{boards}{WORKLOAD}duration = '2s'")));
    ended.is(2, "prepare ended with status 1");
    let reason = farm.lab.result(1)["reasons"][0].to_string();
    assert!(reason.contains("already acquired by") && reason.contains("/other"), "{reason}");
    assert!(farm.switched().is_empty() && !farm.lab.file("trespassed").exists());
    farm.client(&["-p", "right", "release"]);
    assert!(farm.is_free());
}

fn a_signal_to_the_whole_job_switches_off_and_releases(farm: &Farm) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        // This board never answers.
        let board = "[board.a]\nplace = 'left'\nsource = 'exec:true'\nboot_limit = '5min'\n";
        let mut command = farm.night(&format!("{board}[workload.w]\nduration = '1h'"));
        let mut night =
            Running::start(command.process_group(0).stdout(Stdio::null()), farm.lab.0.path());
        night.wait_to_say("switched on");
        night.signal_group(signal);
        if signal == Signal::SIGTERM {
            night.ends_with(3);
            assert!(farm.is_free());
        }
        wait_until("the release", || farm.is_free());
        assert_eq!(farm.switched(), ["left 1", "left 0"]);
    }
}

#[test]
fn places_are_acquired_powered_reached_and_released() {
    let boards = PLACES.map(|_| {
        let board = Board::boot(&["--uart", "getty", "--cpus", "1"]);
        board.monitor("stop");
        board
    });
    let farm = Farm::new(&boards);
    both_boards_are_powered_reached_and_given_back(&farm);
    an_error_releases_a_place_and_another_user_keeps_theirs(&farm);
    a_signal_to_the_whole_job_switches_off_and_releases(&farm);
    assert_eq!(farm.client(&["who"]).lines().count(), 1);
}
