//! libseccomp's own programs for rendered files, and a machine that runs them.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use berth_profile::seccomp::Instruction;

/// An architecture as filters see it, and the bit that marks its syscall numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abi(u32, u32);

pub const AMD64: Abi = Abi(0xc000_003e, 0);
pub const X32: Abi = Abi(0xc000_003e, 0x4000_0000);
pub const X86: Abi = Abi(0x4000_0003, 0);
pub const ARM64: Abi = Abi(0xc000_00b7, 0);
pub const ARM: Abi = Abi(0x4000_0028, 0);

/// The most instructions that the kernel loads.
pub const MAX_INSTRUCTIONS: usize = 4096;

pub struct Program(Vec<u8>);

/// The program for each file, unless libseccomp refuses it.
pub fn compile<'a>(files: impl IntoIterator<Item = &'a str>) -> Vec<Option<Program>> {
    run("libseccomp", files)
}

/// The same, with what runc puts in front.
pub fn compile_as_runc<'a>(files: impl IntoIterator<Item = &'a str>) -> Vec<Option<Program>> {
    run("runc", files)
}

fn run<'a>(mode: &str, files: impl IntoIterator<Item = &'a str>) -> Vec<Option<Program>> {
    let mut python = Command::new("python3")
        .args(["-c", include_str!("oracle.py"), mode])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = python.stdin.take().unwrap();
    for file in files {
        writeln!(input, "{file}").unwrap();
    }
    drop(input);
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", output.status);
    let program = |line: &str| {
        let byte = |at: usize| u8::from_str_radix(&line[at..at + 2], 16).unwrap();
        (line != "refused").then(|| Program((0..line.len()).step_by(2).map(byte).collect()))
    };
    let lines = String::from_utf8(output.stdout).unwrap();
    lines.lines().map(program).collect()
}

impl Program {
    /// One that Berth has compiled.
    pub fn of(instructions: &[Instruction]) -> Self {
        let bytes = |&(code, yes, no, operand): &Instruction| {
            [&code.to_le_bytes()[..], &[yes, no], &operand.to_le_bytes()].concat()
        };
        Self(instructions.iter().flat_map(bytes).collect())
    }

    pub fn instructions(&self) -> usize {
        self.0.len() / 8
    }

    /// Whether the call may run.
    pub fn allows(&self, abi: Abi, number: u32, args: [u64; 3]) -> bool {
        const TRACE: u32 = 0x7ff0_0000;
        const KILL_PROCESS: u32 = 0x8000_0000;
        (TRACE..KILL_PROCESS).contains(&self.verdict(abi, number, args))
    }

    pub fn verdict(&self, abi: Abi, number: u32, args: [u64; 3]) -> u32 {
        let mut data = [0; 64];
        data[..4].copy_from_slice(&(number | abi.1).to_le_bytes());
        data[4..8].copy_from_slice(&abi.0.to_le_bytes());
        for (index, arg) in args.iter().enumerate() {
            data[16 + 8 * index..][..8].copy_from_slice(&arg.to_le_bytes());
        }
        let word = |bytes: &[u8]| u32::from_le_bytes(bytes[..4].try_into().unwrap());
        let (mut at, mut register) = (0, 0);
        loop {
            let instruction = &self.0[8 * at..];
            let operand = word(&instruction[4..]);
            let jump = |holds| usize::from(instruction[if holds { 2 } else { 3 }]);
            at += 1;
            match instruction[0] {
                0x20 => register = word(&data[operand as usize..]),
                0x54 => register &= operand,
                0x05 => at += operand as usize,
                0x15 => at += jump(register == operand),
                0x25 => at += jump(register > operand),
                0x35 => at += jump(register >= operand),
                0x06 => return operand,
                other => panic!("the operation {other:#x} is not known"),
            }
        }
    }
}
