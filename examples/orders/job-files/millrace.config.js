export default { database: { embedded: ".millrace" } }
