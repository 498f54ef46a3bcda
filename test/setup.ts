import { generate } from "../scripts/generate.js";

export default generate;
