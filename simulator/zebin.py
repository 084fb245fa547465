"""Reads one kernel from a zebin, the ELF file that ocloc and the driver build."""

import io
import struct
from functools import cached_property
from typing import Any

import yaml
from elftools.elf.elffile import ELFFile

#: Where the binary's own data lies. No host or device array has an address near it.
DATA_ADDRESS = 0x4000 << 32
_RELOCATED_BYTES = {1: slice(8), 2: slice(4), 3: slice(4, 8)}  # of an address, by relocation type
_SYMBOL_TABLE = "Intel_Symbol_Table_Void_Program"  # a kernel that IGC adds
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader  # C's is ten times as fast


class Zebin:
    def __init__(self, content: bytes, name: str | None = None) -> None:
        self._elf: Any = ELFFile(io.BytesIO(content))
        self._sections: dict[str, Any] = {each.name: each for each in self._elf.iter_sections()}
        kernels = yaml.load(self._sections[".ze_info"].data(), _LOADER)["kernels"]
        # By section, since YAML reads a kernel named `on` or `null` as something else.
        names = [title[6:] for title in self._sections if title.startswith(".text.")]
        self.name = name or next(each for each in names if each != _SYMBOL_TABLE)
        #: The kernel's entry in `.ze_info`.
        self.info: dict[str, Any] = kernels[names.index(self.name)]
        self.data, self.addresses = b"", dict[str, int]()
        for title, section in self._sections.items():
            if title.startswith((".data", ".bss")):
                self.addresses[title] = DATA_ADDRESS + len(self.data)
                self.data += section.data() + bytes(-section.data_size % 64)

    @property
    def needs_more_registers(self) -> bool:
        """Whether it spills, and a thread could have more registers."""
        facts = self.info["execution_env"]
        return facts.get("spill_size", 0) > 0 and facts["grf_count"] < 256

    @cached_property
    def text(self) -> bytes:
        """The machine code, with the addresses of its data filled in."""
        text = bytearray(self._sections[f".text.{self.name}"].data())
        table = self._sections.get(f".rel.text.{self.name}")
        for entry in table.iter_relocations() if table else ():
            symbol = self._sections[".symtab"].get_symbol(entry["r_info_sym"])
            if symbol["st_shndx"] == "SHN_UNDEF":
                continue  # the offset of the driver's implicit arguments, of which we have none
            section = self._elf.get_section(symbol["st_shndx"]).name
            address = struct.pack("<Q", self.addresses[section] + symbol["st_value"])
            patch = address[_RELOCATED_BYTES[entry["r_info_type"]]]
            text[entry["r_offset"] : entry["r_offset"] + len(patch)] = patch
        return bytes(text)

    def line_table(self) -> list[tuple[int, int]]:
        """The addresses at which the source line changes, and the line from there on."""
        dwarf = self._elf.get_dwarf_info(relocate_dwarf_sections=False)
        programs = [dwarf.line_program_for_CU(unit) for unit in dwarf.iter_CUs()]
        states = [entry.state for each in programs for entry in each.get_entries() if entry.state]
        return sorted({state.address: state.line for state in states}.items())
