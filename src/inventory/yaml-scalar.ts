// Ansible types plain scalars by PyYAML's reading of YAML 1.1. No schema of the yaml package matches it:
// `y`, `1e3` and `08` are text here, while `yes`, `0644` and `4:30` are not.
const forms = {
  null: /^(~|null|Null|NULL|)$/,
  true: /^(yes|Yes|YES|true|True|TRUE|on|On|ON)$/,
  false: /^(no|No|NO|false|False|FALSE|off|Off|OFF)$/,
  integer: /^[-+]?(0b[01_]+|0[0-7_]*|0x[\da-fA-F_]+|[1-9][\d_]*(:[0-5]?\d)*)$/,
  float: /^([-+]?\d[\d_]*\.[\d_]*([eE][-+]\d+)?|\.\d[\d_]*([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*)$/,
  time: /^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?)(:\d\d:\d\d)(?:\.(\d*))?(?:[ \t]*(?:(Z)|([-+])(\d\d?)(:\d\d)?))?$/,
};

function number(text: string, integer: boolean): number | string {
  const digits = text.replace(/^[-+]|_/g, "");
  const size =
    integer && /^0\d/.test(digits)
      ? Number.parseInt(digits, 8)
      : digits.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);
  if (!(integer ? Number.isSafeInteger(size) : Number.isFinite(size))) return text;
  return text.startsWith("-") ? 0 - size : size;
}

/** As Python's `isoformat` writes it. */
function time([, year, month, day, hour, rest, fraction = "", utc, sign, zoneHour, zoneMinute]: string[]): string {
  const two = (part = "") => part.padStart(2, "0");
  const micro = fraction.slice(0, 6).padEnd(6, "0");
  const zone = utc ? "+00:00" : sign ? `${sign}${two(zoneHour)}${zoneMinute ?? ":00"}` : "";
  return `${year}-${two(month)}-${two(day)}T${two(hour)}${rest}${Number(micro) ? `.${micro}` : ""}${zone}`;
}

export function plainScalar(text: string): string | number | boolean | null {
  if (forms.null.test(text)) return null;
  if (forms.true.test(text)) return true;
  if (forms.false.test(text)) return false;
  if (forms.integer.test(text)) return number(text, true);
  if (forms.float.test(text)) return number(text, false);
  const moment = forms.time.exec(text);
  return moment ? time(moment) : text;
}
