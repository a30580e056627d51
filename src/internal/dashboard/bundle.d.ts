/** Written by page/build.js. */
export const script: string
export const style: string
