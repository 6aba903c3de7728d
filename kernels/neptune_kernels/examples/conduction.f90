! The upstream temperature of a flux tube that conducts heat to a sheath and radiates on the way.
program conduction
  implicit none
  double precision :: heat_flux, density, impurity, length
  double precision :: step, q, temperature, pressure
  integer :: cells, cell, unit
  namelist /tube/ heat_flux, density, impurity, length
  namelist /numerics/ cells

  open (newunit=unit, file='conduction.nml', status='old')
  read (unit, nml=tube)
  read (unit, nml=numerics)
  close (unit)

  ! March upstream from a target at 10 eV. The flux grows by what each cell radiates.
  step = length / cells
  q = heat_flux
  temperature = 10
  pressure = density * temperature
  open (newunit=unit, file='profile.dat')
  write (unit, '(2a16)') 'distance', 'temperature'
  do cell = 0, cells
    write (unit, '(2es16.8)') cell * step, temperature
    temperature = (temperature**3.5d0 + 3.5d0 * step * q / 2000)**(2d0 / 7)
    q = q + step * impurity * (pressure / temperature)**2 * 1d-31
  end do
  close (unit)
  print '(a, d16.8)', 'power needed:', q
end program conduction
