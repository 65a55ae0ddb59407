//! Random modules that compile. One seed decides what a statement means, and another how it is written.

use fastrand::Rng;

const PERMISSIONS: [&str; 3] = ["read", "write", "open"];

pub struct Writer {
    pub block: String,
    pub style: Rng,
    /// Whether to use statements that a raw profile may not hold.
    pub has_conditions: bool,
}

impl Writer {
    /// A name of the block, in any of its spellings.
    fn own(&mut self, name: &str) -> String {
        let block = &self.block;
        match self.style.u8(..5) {
            0 => format!("{block}.{name}"),
            1 => format!(".{block}.{name}"),
            2 => format!("\"{block}.{name}\""),
            _ => name.into(),
        }
    }

    fn type_(&mut self, rng: &mut Rng) -> String {
        match rng
            .choice(["process", "data", "group", "etc_t", ".data", "self"])
            .unwrap()
        {
            name @ ("process" | "data" | "group") => self.own(name),
            other => other.into(),
        }
    }

    fn list(&mut self, rng: &mut Rng) -> Vec<&'static str> {
        let mut list = rng.choose_multiple(PERMISSIONS, 2);
        list.truncate(rng.usize(1..=2));
        self.style.shuffle(&mut list);
        list
    }

    fn rule(&mut self, rng: &mut Rng) -> String {
        let keyword = rng.choice(["allow", "allow", "dontaudit"]).unwrap();
        let source = self.own(rng.choice(["process", "process", "group"]).unwrap());
        let start = format!("{keyword} {source} {}", self.type_(rng));
        let (class, list) = (rng.choice(["file", "dir"]).unwrap(), self.list(rng));
        let words = list.join(" ");
        match rng.u8(..8) {
            0 => format!("({start} ({class} (not ({words}))))"),
            1 => format!("({start} ({class} (all)))"),
            2 => format!("({start} ({class} (xor ({words}) (append))))"),
            3 => format!("({start} {})", self.own("reads")),
            _ if self.style.bool() => format!("({start} ({class} ({words})))"),
            _ => list
                .iter()
                .map(|one| format!("({start} ({class} ({one})))"))
                .collect::<Vec<_>>()
                .join(" "),
        }
    }

    fn statement(&mut self, seed: u64, index: usize) -> String {
        let rng = &mut Rng::with_seed(seed);
        match rng.u8(..if self.has_conditions { 12 } else { 9 }) {
            0 => {
                let member = self.own(rng.choice(["process", "data"]).unwrap());
                format!("(typeattributeset {} ({member}))", self.own("group"))
            }
            1 => format!(
                "(classpermissionset {} (dir ({})))",
                self.own("reads"),
                self.list(rng).join(" ")
            ),
            // The parameter hides the block's type of that name.
            2 => {
                let qualified = format!("{}.data", self.block);
                let target = rng.choice(["data", &qualified]).unwrap();
                let body = format!("(allow process {target} (file (append)))");
                let call = format!("(call {} (tmp_t))", self.own(&format!("m{index}")));
                let call = if rng.bool() { &call } else { "" };
                format!("(macro m{index} ((type data)) {body}) {call}")
            }
            3 => {
                let name = rng.choice(["a;b", "(c", "d) ;"]).unwrap();
                let (source, result) = (self.own("process"), self.own("data"));
                format!("(typetransition {source} tmp_t file \"{name}{index}\" {result})")
            }
            9 => {
                let (name, branch) = (rng.choice(["day", "night"]).unwrap(), rng.bool());
                format!("(booleanif {name} ({branch} {}))", self.rule(rng))
            }
            10 | 11 => {
                let other = rng.choice(["etc_t", "absent_t"]).unwrap();
                format!(
                    "(optional o{index} (allow process {other} (dir (getattr))) {})",
                    self.rule(rng)
                )
            }
            _ => self.rule(rng),
        }
    }

    pub fn module(&mut self, seeds: &[u64]) -> String {
        let fixed = [
            "(blockinherit container)",
            "(type data)",
            "(typeattribute group) (typeattributeset group (process))",
            "(classpermission reads) (classpermissionset reads (file (getattr)))",
        ];
        let mut statements: Vec<String> = fixed.map(Into::into).into();
        for (index, seed) in seeds.iter().enumerate() {
            statements.push(self.statement(*seed, index));
        }
        self.style.shuffle(&mut statements);
        let mut text = format!("; a \"module (\n(block {}", self.block);
        for statement in statements {
            let gaps = [
                " ",
                "\n  ",
                "\r\n\t",
                " ; (allow process etc_t (file (all))) \"\n",
            ];
            text.extend([self.style.choice(gaps).unwrap(), &statement]);
        }
        text + ")\n"
    }
}
