//! Writes small trace.dat files of every variant. Each event is a `tick` with one field, `n`.

use std::io::Write;

pub const MISSED: u64 = 1 << 31;
pub const MISSED_STORED: u64 = 3 << 30;

#[derive(Clone, Default)]
pub struct Page {
    pub flags: u64,
    pub missed: u64,
    /// Each event's stamp and `n`.
    pub events: Vec<(u64, i64)>,
}

pub fn page(events: &[(u64, i64)]) -> Page {
    Page { events: events.into(), ..Page::default() }
}

#[derive(Clone)]
pub struct Dat {
    pub version: u8,
    pub compression: &'static str,
    pub big_endian: bool,
    pub long_size: usize,
    pub page_size: usize,
    /// How many pages each CPU's first compressed chunks hold. Later ones hold one.
    pub chunks: Vec<usize>,
    /// What follows `print fmt:`.
    pub print_format: String,
    pub options: Vec<(u64, Vec<u8>)>,
    /// Each instance's name, and its pages by CPU.
    pub instances: Vec<(&'static str, Vec<Vec<Page>>)>,
}

impl Dat {
    pub fn new(version: u8, cpus: Vec<Vec<Page>>) -> Self {
        let (compression, instances) = ("none", vec![("", cpus)]);
        Self {
            version,
            compression,
            big_endian: false,
            long_size: 8,
            page_size: 4096,
            chunks: Vec::new(),
            print_format: r#""n=%ld", REC->n"#.into(),
            options: Vec::new(),
            instances,
        }
    }

    /// Numbers of `size` bytes each.
    pub fn numbers(&self, size: usize, values: &[u64]) -> Vec<u8> {
        let number = |value: &u64| match self.big_endian {
            true => value.to_be_bytes()[8 - size..].to_vec(),
            false => value.to_le_bytes()[..size].to_vec(),
        };
        values.iter().flat_map(number).collect()
    }

    fn sized(&self, size: usize, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        [&self.numbers(size, &[bytes.as_ref().len() as u64]), bytes.as_ref()].concat()
    }

    fn option(&self, id: u64, bytes: &[u8]) -> Vec<u8> {
        [self.numbers(2, &[id]), self.sized(4, bytes)].concat()
    }

    fn own_options(&self) -> Vec<u8> {
        self.options.iter().flat_map(|(id, bytes)| self.option(*id, bytes)).collect()
    }

    fn cpu_count(&self) -> Vec<u8> {
        self.numbers(4, &[self.instances[0].1.len() as u64])
    }

    /// Headers, ftrace's formats, other formats, symbols, strings and names.
    fn descriptions(&self) -> [Vec<u8>; 6] {
        let (long, start) = (self.long_size, 8 + self.long_size);
        let field = |what: &str, at: usize, size: usize| {
            format!("\tfield:{what};\toffset:{at};\tsize:{size};\tsigned:1;\n")
        };
        let page = [
            field(" u64 timestamp", 0, 8),
            field(" local_t commit", 8, long),
            field(" int overwrite", 8, 1),
            field(" char data", start, self.page_size - start),
        ];
        let common =
            [field("unsigned short common_type", 0, 2), field("int common_pid", 4, 4)].concat();
        let tick = format!(
            "name: tick\nID: 258\nformat:\n{common}\n{}\nprint fmt: {}\n",
            field("long n", 8, long),
            self.print_format
        );
        let one = self.numbers(4, &[1]);
        [
            [
                &b"header_page\0"[..],
                &self.sized(8, page.concat()),
                b"header_event\0",
                &self.sized(8, "#\n"),
            ]
            .concat(),
            self.numbers(4, &[0]),
            [&one, &b"test\0"[..], &one, &self.sized(8, tick)].concat(),
            self.sized(4, "c0008000 T stext\n"),
            self.sized(4, ""),
            self.sized(8, "300 servo\n"),
        ]
    }

    fn page(&self, page: &Page) -> Vec<u8> {
        let (first, words) = (page.events[0].0, 2 + self.long_size as u64 / 4);
        let (mut data, mut stamp) = (Vec::new(), first);
        for &(at, n) in &page.events {
            let delta = at - std::mem::replace(&mut stamp, at);
            data.extend(self.numbers(
                4,
                &[if self.big_endian { (words << 27) | delta } else { (delta << 5) | words }],
            ));
            data.extend(
                [
                    self.numbers(2, &[258, 0]),
                    self.numbers(4, &[300]),
                    self.numbers(self.long_size, &[n as u64]),
                ]
                .concat(),
            );
        }
        let long = |value| self.numbers(self.long_size, &[value]);
        let mut bytes = [
            self.numbers(8, &[first]),
            long(data.len() as u64 | page.flags),
            data,
            long(page.missed),
        ]
        .concat();
        bytes.resize(self.page_size, 0);
        bytes
    }

    fn block(&self, plain: &[u8]) -> Vec<u8> {
        let packed = if self.compression == "zstd" {
            zstd::encode_all(plain, 1).unwrap()
        } else {
            let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
            zlib.write_all(plain).unwrap();
            zlib.finish().unwrap()
        };
        [self.numbers(4, &[packed.len() as u64, plain.len() as u64]), packed].concat()
    }

    /// Adds each CPU's pages, and gives where they start and how long they are.
    fn add_pages(&self, cpus: &[Vec<Page>], file: &mut Vec<u8>) -> Vec<[u64; 2]> {
        let add = |pages: &Vec<Page>| {
            let start = file.len().next_multiple_of(self.page_size);
            file.resize(start, 0);
            if self.compression == "none" || pages.is_empty() {
                file.extend(pages.iter().flat_map(|page| self.page(page)));
            } else {
                let (mut left, mut blocks) = (pages.iter(), Vec::new());
                while left.len() > 0 {
                    let chunk = left.by_ref().take(*self.chunks.get(blocks.len()).unwrap_or(&1));
                    let chunk: Vec<_> = chunk.map(|page| self.page(page)).collect();
                    blocks.push(self.block(&chunk.concat()));
                }
                file.extend([self.numbers(4, &[blocks.len() as u64]), blocks.concat()].concat());
            }
            [start as u64, (file.len() - start) as u64]
        };
        cpus.iter().map(add).collect()
    }

    fn patch(&self, file: &mut [u8], at: usize, values: &[u64]) {
        file[at..at + 8 * values.len()].copy_from_slice(&self.numbers(8, values));
    }

    pub fn bytes(&self) -> Vec<u8> {
        let start = [b'0' + self.version, 0, self.big_endian.into(), self.long_size as u8];
        let file =
            [&b"\x17\x08\x44tracing"[..], &start, &self.numbers(4, &[self.page_size as u64])]
                .concat();
        if self.version == 6 { self.version_6(file) } else { self.version_7(file) }
    }

    fn version_6(&self, mut file: Vec<u8>) -> Vec<u8> {
        file.extend(
            [
                &self.descriptions().concat(),
                &self.cpu_count(),
                &b"options  \0"[..],
                &self.own_options(),
            ]
            .concat(),
        );
        let mut pointers = vec![None];
        for (name, _) in &self.instances[1..] {
            pointers.push(Some(file.len() + 6));
            file.extend(self.option(3, &[&[0; 8], name.as_bytes(), b"\0"].concat()));
        }
        file.extend([0, 0]);
        for ((_, cpus), pointer) in self.instances.iter().zip(pointers) {
            let (here, list) = (file.len() as u64, file.len() + 10);
            pointer.inspect(|&at| self.patch(&mut file, at, &[here]));
            file.extend(
                [&b"flyrecord\0"[..], &vec![0; 16 * cpus.len()], &self.sized(8, "local [mono]\n")]
                    .concat(),
            );
            let places = self.add_pages(cpus, &mut file).concat();
            self.patch(&mut file, list, &places);
        }
        file
    }

    /// Adds a section, and gives where it starts.
    fn add_section(&self, id: u64, plain: &[u8], file: &mut Vec<u8>) -> u64 {
        let (start, is_packed) = (file.len() as u64, self.compression != "none" && id != 0);
        let bytes = if is_packed && id != 3 { self.block(plain) } else { plain.into() };
        file.extend(
            [self.numbers(2, &[id, is_packed.into(), 0, 0]), self.sized(8, bytes)].concat(),
        );
        start
    }

    fn version_7(&self, mut file: Vec<u8>) -> Vec<u8> {
        file.extend([self.compression.as_bytes(), b"\0", b"1\0", &[0; 8]].concat());
        let mut pointer = file.len() - 8;
        let mut add_options = |options: Vec<u8>, file: &mut Vec<u8>| {
            let start = self.add_section(0, &[options, self.option(0, &[0; 8])].concat(), file);
            self.patch(file, pointer, &[start]);
            pointer = file.len() - 8;
        };
        let mut options = [self.own_options(), self.option(8, &self.cpu_count())].concat();
        for (id, bytes) in (16..).zip(self.descriptions()) {
            options.extend(
                self.option(id, &self.numbers(8, &[self.add_section(id, &bytes, &mut file)])),
            );
        }
        add_options(options, &mut file);
        for (name, cpus) in &self.instances {
            let start = self.add_section(3, &[], &mut file);
            let places = self.add_pages(cpus, &mut file);
            let size = file.len() as u64 - start - 16;
            self.patch(&mut file, start as usize + 8, &[size]);
            let counts = self.numbers(4, &[self.page_size as u64, cpus.len() as u64]);
            let list = (0..).zip(places).flat_map(|(cpu, place)| {
                [self.numbers(4, &[cpu]), self.numbers(8, &place)].concat()
            });
            let buffer = [
                &self.numbers(8, &[start]),
                name.as_bytes(),
                b"\0mono\0",
                &counts,
                &list.collect::<Vec<_>>(),
            ]
            .concat();
            add_options(self.option(3, &buffer), &mut file);
        }
        file
    }
}
